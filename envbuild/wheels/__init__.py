"""Measuring builds from wheels. A framework's reader is the module named after it."""
