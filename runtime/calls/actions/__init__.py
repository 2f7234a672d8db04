"""`run.act`: a write to the outside world, which is never repeated blindly."""
