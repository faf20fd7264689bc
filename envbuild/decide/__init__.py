"""Pure decisions. Nothing here reads a file or the network."""
