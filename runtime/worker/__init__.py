"""Who advances runs: claiming those that are due, executing them, and stopping them."""
