"""What the static plot and the report both draw, computed without a plotting library."""
