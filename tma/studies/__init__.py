"""The studies. Each turns a plan into stages, scores and views."""
