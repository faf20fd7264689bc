"""Reading error logs and pasted reports."""
