"""Runs whose work is done by a script somewhere else, which reports in."""
