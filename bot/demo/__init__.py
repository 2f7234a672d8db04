"""`handrail demo`: tasks that do real work and need no token."""
