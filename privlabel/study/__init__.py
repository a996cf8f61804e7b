"""The study: a folder with one SQLite file. Each module keeps one kind of record."""
