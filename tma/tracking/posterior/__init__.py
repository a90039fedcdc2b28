"""The posterior of a steady target, by importance sampling."""
