"""From a stored message to its reply: what was meant, which run, who may, and what to say."""
