"""The bearings-only study."""
