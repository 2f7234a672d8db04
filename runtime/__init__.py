"""Runs: states, replay, parking and dispatch. Knows no chat platform."""
