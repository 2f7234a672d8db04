"""The SQL, one module a table. Every function takes the transaction that it runs in.

A function named `latest` returns the newest rows up to a limit, with the oldest of them first.
"""
