"""The statuses with which the API turns a request down. The responses and the OpenAPI document both come from here."""

from collections.abc import Mapping
from typing import NamedTuple

from handrail.bot.web.api.calls import KEY_HEADER, Operation
from handrail.bot.web.limits import MAX_BODY_BYTES, MAX_KEY_CHARACTERS, RETRY_SECONDS

ENCODINGS = ("gzip", "deflate")


class Refused(Exception):
    def __init__(self, status: int, code: str, message: str = "") -> None:
        super().__init__(message or STATUSES[status].meaning)
        self.status = status
        self.code = code


class Meaning(NamedTuple):
    meaning: str
    headers: Mapping[str, str] = {}
    only_for_posts: bool = False


_RETRY = {"Retry-After": str(RETRY_SECONDS)}

STATUSES = {
    400: Meaning(
        f"The body is not JSON, or {KEY_HEADER} does not have 1 to {MAX_KEY_CHARACTERS} characters.",
        only_for_posts=True,
    ),
    401: Meaning("The token is missing or wrong.", {"WWW-Authenticate": "Bearer"}),
    403: Meaning("The token lacks a role that the request needs.", only_for_posts=True),
    404: Meaning("There is no such task or run, or this token may not see it."),
    409: Meaning("The run's state does not allow the request.", only_for_posts=True),
    413: Meaning(
        f"The body is over the limit of {MAX_BODY_BYTES:,} bytes, as sent or once unpacked.", only_for_posts=True
    ),
    415: Meaning(
        f"The body must be JSON in UTF-8, either not compressed or with {' or '.join(ENCODINGS)}.",
        {"Accept": "application/json", "Accept-Encoding": ", ".join(ENCODINGS)},
        only_for_posts=True,
    ),
    422: Meaning(f"A field or an input is invalid, or the {KEY_HEADER} was used for another request."),
    429: Meaning(
        f"Only one request at a time may have the same {KEY_HEADER}, and one is under way. Send yours again shortly.",
        _RETRY,
        only_for_posts=True,
    ),
    500: Meaning("Something went wrong, and it is in the service's log."),
    503: Meaning("The database failed. Send the request again.", _RETRY),
}


def statuses_of(operation: Operation) -> list[int]:
    is_a_post = operation.method == "POST"
    names_nothing = not is_a_post and "{run}" not in operation.path
    return [
        status
        for status, each in STATUSES.items()
        if (is_a_post or not each.only_for_posts) and not (status == 404 and names_nothing)
    ]
