"""`filter` and `maps` from file to file, a piece at a time, on this machine's threads or on a Dask cluster."""
