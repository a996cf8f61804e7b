"""Choosing cases for blind re-annotation, asking them in Label Studio, and all that follows from the verdicts."""
