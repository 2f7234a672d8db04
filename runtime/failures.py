"""Classifies an error: whether it is temporary, what of it may be stored, and which state it leaves a run in."""

import reprlib
import traceback
from collections.abc import Iterable
from types import FrameType
from urllib.error import URLError

from handrail.runtime.base.terminal import without_colours
from handrail.runtime.errors import ChangesRequested, Close, Expired, NotApplied, Rejected, Retry, StepFailed
from handrail.storage.blobs import Altered
from handrail.storage.records.runs import Cause, Reason, State
from handrail.storage.secrets import blank
from handrail.text import scrub, shortened

BRIEF_CHARACTERS = 200
MAX_ERROR_CHARACTERS = 1000

_BLAMED = "_handrail_turn"

# The HTTP clients' connection and timeout errors do not derive from Python's. They are named to avoid importing them.
_TEMPORARY_IN_LIBRARIES = {
    "aiohttp": {"ClientConnectionError", "ClientPayloadError"},
    "httpx": {"TimeoutException", "NetworkError", "RemoteProtocolError"},
    "httpx2": {"TimeoutException", "NetworkError", "RemoteProtocolError"},
    "requests": {"ConnectionError", "Timeout"},
    "socket": {"gaierror"},
}
_SORTS = {
    "missing_source": ((FileNotFoundError, NotADirectoryError), (404, 410)),
    "missing_permission": ((PermissionError,), (401, 403)),
    "bad_input": ((ValueError,), (400, 422)),
}


def is_temporary(error: BaseException, also: tuple[type[BaseException], ...] = ()) -> bool:
    if isinstance(error, (TimeoutError, ConnectionError, Retry, *also)):
        return True
    if isinstance(error, URLError) and isinstance(error.reason, OSError):
        return is_temporary(error.reason, also)
    return any(
        ancestor.__name__ in _TEMPORARY_IN_LIBRARIES.get(ancestor.__module__.partition(".")[0], ())
        for ancestor in type(error).__mro__
    )


def describe_error(error: BaseException, secrets: Iterable[str] = ()) -> dict[str, str]:
    try:
        message = str(error)
    except Exception:  # its own __str__ is broken
        message = ""
    message = scrub(shortened(blank(without_colours(message), secrets), MAX_ERROR_CHARACTERS))
    described = {"type": type(error).__name__, "message": message}
    return described | {"sort": sort} if (sort := _sort_of(error)) else described


def short_repr(value: object) -> str:
    """Returns a short repr. Secrets are blanked before it is cut, so that no part of one is left."""
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 10_000
    text = scrub(blank(shortener.repr(value)))
    return shortened(text, BRIEF_CHARACTERS)


def altered(error: Altered) -> Reason:
    detail = {"file": error.path.name, "path": str(error.path), "found": error.found}
    return Reason(cause=Cause.ARTIFACT_ALTERED, detail=detail)


def ending_for(error: BaseException) -> tuple[State, Reason]:
    match error:
        case BaseExceptionGroup():  # from a TaskGroup, where the first error cancelled the rest
            return ending_for(error.exceptions[0])
        case Close():
            return State.CLOSED, Reason(cause=Cause.CLOSED_BY_TASK, detail=describe_error(error))
        case Expired():
            kind = {"call": error._kind} if error._kind else {}
            return State.CLOSED, Reason(cause=Cause.EXPIRED, name=error.name, occurrence=error._occurrence, detail=kind)
        case Rejected():
            said = {"actor": error.by, "message": error.comment, "changes": isinstance(error, ChangesRequested)}
            reason = Reason(cause=Cause.REJECTED, name=error.name, occurrence=error._occurrence, detail=said)
            return State.CLOSED, reason
        case Altered():
            return State.BLOCKED, altered(error)
    reason = Reason(cause=Cause.ERROR, detail=describe_error(error))
    if isinstance(error, StepFailed):
        reason.detail = {"type": error.type, "message": error.message} | ({"sort": error._sort} if error._sort else {})
    if blamed := getattr(error, _BLAMED, None):
        (reason.name, reason.occurrence), sort = blamed
        reason.detail |= {"redo": True} | ({"sort": sort} if sort else {})
    elif failure := failure_behind(error):
        reason.name, reason.occurrence = failure.name, failure._occurrence
        reason.detail |= {} if failure in (error, error.__cause__) else {"after": True}
        reason.detail |= {"others": failure._others} if failure._others else {}
    return State.FAILED, reason


def blame(error: BaseException, turn: tuple[str, int], sort: str = "") -> None:
    """Marks the error as caused by what a model said in that turn, so that a resume asks the model again."""
    setattr(error, _BLAMED, (turn, sort))


def failure_behind(error: BaseException) -> StepFailed | None:
    """Finds the failed step behind an error. After `raise MyError from failure`, a resume must still reopen it."""
    failure = error if isinstance(error, StepFailed) else error.__cause__ or error.__context__
    return failure if isinstance(failure, StepFailed) else None


def task_frames(error: BaseException) -> str:
    """Formats the author's frames of the traceback. Messages are left out, since a chained one may quote a secret."""
    frames = [entry for entry in traceback.walk_tb(error.__traceback__) if not _is_ours(entry[0])]
    return "".join(traceback.StackSummary.extract(frames).format()).rstrip()


def _sort_of(error: BaseException) -> str | None:
    if isinstance(error, NotApplied) and error.__cause__:
        return _sort_of(error.__cause__)
    if type(error).__module__.startswith("handrail.runtime."):
        return None
    # aiohttp and urllib put the HTTP status on the error; httpx and requests, on its response.
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    return next((sort for sort, (types, codes) in _SORTS.items() if isinstance(error, types) or status in codes), None)


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("handrail.runtime.", "pydantic_ai.", "pydantic_graph."))
