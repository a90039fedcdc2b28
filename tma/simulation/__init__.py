"""Random streams and elementary functions that are bit-identical on every machine. They depend on no study."""
