"""Curation of image datasets."""
