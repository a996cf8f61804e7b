"""Labels, votes and runs as the values that statistics take."""
