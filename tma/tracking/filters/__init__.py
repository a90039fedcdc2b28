"""Recursive filters, which run over whole scenarios or one scan at a time."""
