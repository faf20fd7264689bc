"""Reading a project's own dependency files. The file system is a parameter."""
