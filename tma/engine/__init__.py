"""The stage graph interpreter and its content-addressed store. This package is independent of any study."""
