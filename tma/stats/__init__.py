"""Quantiles, the bootstrap and the gate evaluator."""
