"""Finding, naming, decoding and comparing images."""
