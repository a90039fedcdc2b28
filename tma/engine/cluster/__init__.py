"""Run stages on Dask distributed, using a shared file system."""
