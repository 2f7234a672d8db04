"""Wires the layers together into one process, with its HTTP server, log and metrics."""
