"""Pick a CUDA stack that runs on a GPU, lock it, build it and test it."""

__version__ = "0.1.0"
