"""The names that each release of a package has, read from its source without running it."""
