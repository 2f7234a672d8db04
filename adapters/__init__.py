"""One sub-package a platform: its wire format to and from neutral messages. Knows nothing of runs."""
