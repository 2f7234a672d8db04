"""The replay engine, which executes a task function over its run's replay log."""
