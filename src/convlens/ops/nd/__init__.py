"""Arrays and kernels of any number of axes, complex numbers and missing pixels, all as 2-D problems for the engine."""
