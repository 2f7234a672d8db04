"""Checks on what a task passes to `run`, made before anything is recorded or sent."""

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from types import FunctionType, MethodType
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.runtime.base.clock import Duration, to_seconds
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.roles import REQUESTER
from handrail.runtime.values.digests import as_plain, digest_of_json, digest_of_plain
from handrail.runtime.values.files import File, files_in
from handrail.runtime.values.unicode import well_formed_value, with_bytes_marked
from handrail.storage.secrets import for_people
from handrail.text import scrub, shortened

MAX_NAME_CHARACTERS = 200
SHOWN_ARGUMENT_CHARACTERS = 200
SHORTEST_REMINDER = 1.0
SCALARS = frozenset({str, int, float, bool, type(None)})


def prepare(
    name: str,
    fn: Callable[..., Any],
    args: Sequence[Any],
    run_type: type,
    timeout: Duration | None = None,
    retry_on: type[Exception] | Iterable[type[Exception]] = (),
) -> tuple[str, Invocation]:
    """Returns the digest of the arguments, and an invocation with copies of them as they are now."""
    check_callable(name, "its function", fn)
    temporary = (retry_on,) if isinstance(retry_on, type) else tuple(retry_on)
    if temporary and not all(isinstance(error, type) and issubclass(error, Exception) for error in temporary):
        raise TypeError(f"retry_on of step {name!r} must be exception classes, not {retry_on!r}")
    seconds = seconds_if_given(timeout, "timeout")
    if SCALARS.issuperset(map(type, args)):
        return digest_of_json(args), Invocation(fn, tuple(args), seconds, temporary)
    digest, files = identify(name, [None if isinstance(arg, run_type) else arg for arg in args])
    return digest, Invocation(fn, deepcopy(tuple(args)), seconds, temporary, files)


def identify(name: str, values: list[Any]) -> tuple[str, list[File]]:
    """Returns the digest of the values, and the files among them."""
    try:
        plain = as_plain(values)
        return digest_of_plain(plain), files_in(plain)
    except ValueError as error:
        raise TypeError(
            f"The arguments of {name!r} must be JSON values, dataclasses or pydantic models: {error}. "
            "Reach clients and connections through a closure or a bound method."
        ) from None


def shown(args: Iterable[Any]) -> str:
    """Returns the arguments as text, for someone who must look the action up by hand. A secret shows as its mask."""
    plain = (str(arg) if isinstance(arg, File) else with_bytes_marked(well_formed_value(arg)) for arg in args)
    values = (to_jsonable_python(arg, bytes_mode="base64") for arg in plain)
    text = ", ".join(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values)
    text = scrub(for_people(text))
    return shortened(text, SHOWN_ARGUMENT_CHARACTERS)


def check_callable(name: str, what: str, fn: Any) -> None:
    if not callable(fn):
        if inspect.iscoroutine(fn):
            fn.close()
        raise TypeError(f"Pass the function and its arguments, not its result: {name!r} got no function as {what}.")


def check_signature(name: str, what: str, fn: Any, first: Sequence[str], count: int) -> None:
    """Checks now that `fn` takes its arguments, since a look-up may first be called only after a crash."""
    check_callable(name, what, fn)
    if _plainly_takes(fn, len(first) + count):
        return
    try:
        signature = inspect.signature(fn)
    except (TypeError, ValueError):  # some built-ins have no signature
        return
    try:
        signature.bind(*first, *range(count))
    except TypeError as error:
        expected = ", ".join([*first, *(f"arg{number}" for number in range(1, count + 1))])
        called = getattr(fn, "__name__", "it")
        raise TypeError(
            f"{what} of {name!r} is called as {what}({expected}), and {called}{signature} does not fit: {error}. "
            "Nothing was sent."
        ) from None


def _plainly_takes(fn: Any, count: int) -> bool:
    """Settles the usual case, for which `inspect.signature` would cost as much as the rest of a replayed action."""
    if type(fn) is MethodType:
        fn, count = fn.__func__, count + 1
    if type(fn) is not FunctionType or fn.__dict__ or fn.__code__.co_kwonlyargcount:  # a decorator fills `__dict__`
        return False
    return 0 <= fn.__code__.co_argcount - count <= len(fn.__defaults__ or ())


def check_count(name: str, argument: str, count: int, least: int = 1) -> None:
    if not isinstance(count, int) or count < least:
        raise ValueError(f"{argument} of {name!r} must be {least} or more, not {count!r}")


def seconds_if_given(duration: Duration | None, argument: str) -> float | None:
    return None if duration is None else to_seconds(duration, argument)


def reminder_interval(remind: Duration | None) -> float | None:
    every = seconds_if_given(remind, "remind")
    if every is not None and every < SHORTEST_REMINDER:
        raise ValueError(f"remind must be at least {SHORTEST_REMINDER:g} second, not {remind!r}")
    return every


def escalation_delay(name: str, by: str, after: Duration | None, to: str | None, expires: float | None) -> float | None:
    """Checks the escalation of a review. Returns the seconds until it, or None if there is to be none."""
    if (after is None) != (to is None):
        given, missing = ("escalate_to", "escalate_after") if after is None else ("escalate_after", "escalate_to")
        raise ValueError(f"The review {name!r} has {given} and no {missing}. Give both, or neither.")
    if after is None or to is None:
        return None
    check_text("`escalate_to`, a role's name,", to, MAX_NAME_CHARACTERS)
    if to in (by, REQUESTER):
        raise ValueError(f"escalate_to of {name!r} cannot be {to!r}. Name a second role, which is to be asked too.")
    delay = to_seconds(after, "escalate_after")
    if expires is not None and delay >= expires:
        raise ValueError(
            f"The review {name!r} expires after {expires:g} s, so it would never escalate after {delay:g} s. "
            "Make escalate_after shorter than expires."
        )
    return delay


def call_name(name: str) -> str:
    """Returns the name as it is stored. It may well be made from data, such as a file's name."""
    check_text("A call's name", name, MAX_NAME_CHARACTERS)
    if not (name.isprintable() or (name := scrub(name)).isprintable()):
        raise ValueError(f"A call's name must be printable text on one line, not {name!r}.")
    return name


def check_role(by: str) -> None:
    check_text("`by`, a role's name,", by, MAX_NAME_CHARACTERS)


def check_text(what: str, text: str, limit: int) -> None:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}.")
    if not text.strip() or len(text) > limit:
        raise ValueError(f"{what} must have 1 to {limit:,} characters, not {len(text.strip()):,}.")
