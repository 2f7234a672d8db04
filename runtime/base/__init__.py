"""Small tools that the rest of the runtime uses, and that know nothing of its records."""
