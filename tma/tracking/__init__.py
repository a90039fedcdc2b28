"""The tracking library: observations, estimates, models and estimators. It depends on no plan or file."""
