"""A real service under random faults, judged from what the shop and the chat platforms recorded."""
