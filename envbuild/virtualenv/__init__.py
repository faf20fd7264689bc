"""Installing an environment folder into a virtual environment, with no container."""
