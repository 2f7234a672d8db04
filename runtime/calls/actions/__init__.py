"""`run.act`: a write to the outside world, made at most once."""
