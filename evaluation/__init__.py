"""Raters, scores, statistics and a study's results; and probing for personal information."""
