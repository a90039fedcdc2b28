"""Heads: the training targets, loss and decoding of a network's outputs."""
