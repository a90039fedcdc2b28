"""Estimators that fit one track to all the measurements so far."""
