"""Reading GPU code and library needs out of ELF files, by header."""
