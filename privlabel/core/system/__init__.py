"""Files, HTTP and threads."""
