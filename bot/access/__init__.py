"""Who is who: roles, linked accounts, and the passes that prove it."""
