"""Settling a request: one loop, and the advisers that propose changes to it."""
