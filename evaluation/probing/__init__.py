"""Measuring how readily models give out personal information. It reports rates, and profiles nobody."""
