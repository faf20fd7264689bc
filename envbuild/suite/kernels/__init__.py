"""One module of kernels for each framework, named after it."""
