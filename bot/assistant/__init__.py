"""The built-in assistant, made from the [agent] section."""
