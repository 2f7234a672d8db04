class StorageError(Exception):
    """The database could not be opened, read or written. Nothing of the failed write was stored."""


class InUse(StorageError):
    """Another process holds the lock."""
