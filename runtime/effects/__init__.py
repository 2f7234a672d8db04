"""Writes to the outside world, and the checks made before and after them."""
