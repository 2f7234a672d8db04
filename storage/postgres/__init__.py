"""The same records in PostgreSQL. Nothing imports this unless `database` is a URL."""
