"""One execution of a task function over its record."""
