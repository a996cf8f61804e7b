"""A local page over a study's images."""
