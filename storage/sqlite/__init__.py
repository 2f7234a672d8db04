"""The records in a SQLite file, which is the default."""
