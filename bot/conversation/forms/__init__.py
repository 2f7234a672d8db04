"""Forms: the values that a command needs, asked for in a dialog or one at a time."""
