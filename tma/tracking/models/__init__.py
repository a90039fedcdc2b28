"""Measurement models and motion models, which the simulator, the filters, the fits and the bounds share."""
