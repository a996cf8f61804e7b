"""Blind re-annotation in Label Studio."""
