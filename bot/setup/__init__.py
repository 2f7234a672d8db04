"""Setting up, and finding what is wrong with a set-up: `handrail init` and `handrail doctor`."""
