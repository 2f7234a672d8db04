"""The child process in which `handrail serve` runs task code, and its supervision."""
