"""The types of the rows, one module a feature."""
