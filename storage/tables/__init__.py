"""The SQL, one module a table. Every function takes the transaction that it runs in."""
