"""Each person's home, on a platform that has one."""
