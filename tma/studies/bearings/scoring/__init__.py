"""Score estimates against the ground truth."""
