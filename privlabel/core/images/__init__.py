"""Naming images, and the folders of datasets."""
