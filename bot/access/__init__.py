"""People's roles and linked accounts, and the tokens that prove who someone is."""
