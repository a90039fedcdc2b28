"""Neural networks and their training, independent of any study."""
