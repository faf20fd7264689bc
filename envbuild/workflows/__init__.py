"""Read, decide, write. Workflows return values and never print."""
