"""The commands that span features or write a report. Every other is beside its feature."""
