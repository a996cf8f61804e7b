"""One score for each cell from all the evidence, and the probability that its label is wrong."""
