"""Record types, schema, SQL and transactions."""
