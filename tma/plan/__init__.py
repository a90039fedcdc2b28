"""Load YAML into a validated, immutable `Plan`."""
