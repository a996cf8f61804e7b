"""Labels, votes, runs and reviews as the values that statistics take."""
