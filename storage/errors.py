"""The errors that a read or a write can raise."""


class StorageError(Exception):
    """The database could not be opened, read or written. Nothing of the failed write was stored."""


class Unreachable(StorageError, ConnectionError):
    """The database's server does not answer. As a `ConnectionError`, it makes a step that meets it try again."""


class InUse(StorageError):
    """Another process holds the lock."""


class Fenced(Exception):
    """The write was refused, because the run's fencing token has changed since this worker claimed it."""


class StopAsked(Exception):
    """The run is stopping, so an action's intent was not stored."""
