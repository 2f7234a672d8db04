"""The schema of the settings, their loading, and the task files that they name."""
