"""The smoke suite. It is copied into environment folders and needs only Python 3.7 and the framework."""
