"""Duplicates, splits, VISPR, subjects, releases and the Hub."""
