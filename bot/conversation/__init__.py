"""Everything between a stored message and its reply. Start reading at `router.py`."""
