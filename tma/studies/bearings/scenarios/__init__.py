"""Scenario simulation that is bit-identical on every machine."""
