"""What each chat command does, one module a family of commands."""
