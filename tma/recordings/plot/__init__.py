"""The static plot of one or more solutions."""
