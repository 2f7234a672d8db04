"""A connection that failed because of a proxy or a certificate."""

from collections.abc import Iterator


class NetworkError(ConnectionError):
    """The request never reached the server. The message names the cause and the fix, and holds no password."""


class BadVariable(NetworkError):
    """An environment variable has a value that cannot work, so there is no use in trying again."""


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the error and those behind it, since each library wraps the errors of the one below."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__


def network_error_behind(error: BaseException) -> NetworkError | None:
    return next((each for each in causes_of(error) if isinstance(each, NetworkError)), None)
