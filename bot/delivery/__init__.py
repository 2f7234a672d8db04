"""From notices and replies to confirmed messages."""
