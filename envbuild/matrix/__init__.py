"""The compatibility matrix: records, and loading them from TOML."""
