"""Wires the layers together into a service, with its worker process, HTTP server, log and metrics."""
