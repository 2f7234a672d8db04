class StorageError(Exception):
    """The database could not be opened, read or written. Nothing of the failed write was stored."""


class Unreachable(StorageError, ConnectionError):
    """The database's server does not answer. A step that was reading a stored file is tried again."""


class InUse(StorageError):
    """Another process holds the lock."""


class Fenced(Exception):
    """The run has moved on since this writer claimed it."""


class StopAsked(Exception):
    """The run is stopping, so an action's intent was not stored."""
