"""One module for each format that a recording is read from or written to."""
