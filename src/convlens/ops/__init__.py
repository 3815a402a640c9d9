"""Arrays in, arrays out: the public calls, their checks and gradients, the NaN rules, and Dask."""
