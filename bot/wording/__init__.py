"""Everything that the bot says, in each language."""
