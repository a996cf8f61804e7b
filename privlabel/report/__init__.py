"""One self-contained HTML page, and its figures and tables as files."""
