"""Loopback stand-ins for the chat platforms. They follow the platforms' documentation and import nothing of ours."""
