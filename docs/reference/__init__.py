"""The generators of the reference. A page is rendered by the module of the same name."""
