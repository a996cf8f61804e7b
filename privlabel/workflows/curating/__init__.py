"""Duplicates, VISPR, splits, releases, subjects and the Hub."""
