"""The interactive HTML report, and the display in a notebook."""
