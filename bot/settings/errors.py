class SetupError(Exception):
    """The service cannot start as it is set up. The message names the cause and the fix, and holds no secret."""
