"""URLs, chunk reads, committing writes and the running of Dask graphs."""
