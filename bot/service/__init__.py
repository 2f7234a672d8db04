"""The wiring that makes one process of the layers: its HTTP server, log and metrics."""
