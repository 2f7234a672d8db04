"""What every operation shares: who is calling, a checked body, `Idempotency-Key`, and refusals as JSON."""

import hashlib
import hmac
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, SecretStr

from handrail.bot.settings.errors import SetupError
from handrail.bot.web.api.bodies import Refusal
from handrail.bot.web.api.calls import KEY_HEADER, Call, Operation
from handrail.bot.web.api.openapi import document
from handrail.bot.web.api.reading import body_of, query_of
from handrail.bot.web.api.statuses import STATUSES, Refused
from handrail.bot.web.limits import MAX_KEY_CHARACTERS
from handrail.runtime import errors
from handrail.runtime.refusals import RefusalLog
from handrail.runtime.roles import TOKEN
from handrail.runtime.values.digests import digest_of
from handrail.storage.errors import StorageError
from handrail.storage.records.refusals import Grounds, RefusalRecord, Way
from handrail.storage.store import Store
from handrail.storage.tables import requests
from handrail.text import scrub

log = logging.getLogger(__name__)

MAX_REFUSAL_CHARACTERS = 1500
_WITH_A_SLASH = ".slash"
"""It ends the name of the second route of each operation, whose path ends in a slash."""

_BY_ERROR: dict[type[Exception], tuple[int, str]] = {
    errors.UnknownTask: (404, "unknown_task"),
    errors.NotAllowed: (403, "not_allowed"),
    errors.UnknownPerson: (422, "unknown_person"),
    errors.InvalidInput: (422, "invalid_input"),
    errors.RequestRefused: (422, "invalid"),
    SetupError: (422, "invalid"),
    StorageError: (503, "database"),
}


def sub_application(
    store: Store,
    refusals: RefusalLog,
    tokens: Mapping[str, SecretStr],
    operations: Sequence[Operation],
    count: Callable[[str, int], None],
) -> web.Application:
    @web.middleware
    async def as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request)
        except Exception as error:
            response = refusal_for(error, request)
        count((request.match_info.route.name or "none").removesuffix(_WITH_A_SLASH), response.status)
        return response

    async def describe(_: web.Request) -> web.Response:
        return web.json_response(document(operations))

    shared, app = _RequestHandler(store, refusals, tokens), web.Application(middlewares=[as_json])
    for slash, suffix in ("", ""), ("/", _WITH_A_SLASH):
        app.router.add_get(f"/openapi.json{slash}", describe, name=f"openapi{suffix}")
        for operation in operations:
            add = app.router.add_get if operation.method == "GET" else app.router.add_post  # a GET takes HEAD too
            add(operation.path + slash, partial(shared.handle, operation), name=operation.name + suffix)
    return app


class _RequestHandler:
    def __init__(self, store: Store, refusals: RefusalLog, tokens: Mapping[str, SecretStr]) -> None:
        self._refusals = refusals
        self._store = store
        self._digests = {name: _hashed(token.get_secret_value()) for name, token in tokens.items()}
        self._in_flight: set[str] = set()

    async def handle(self, operation: Operation, request: web.Request) -> web.StreamResponse:
        actor = self._caller(operation, request)
        attempt = partial(self._refusals.attempt, actor, operation.verb, way=Way.API, place=request.remote or "")
        if operation.method == "GET":
            async with attempt():
                answer = await operation.handler(Call(request, actor, None), query_of(operation.takes, request))
        else:
            body = await body_of(operation.takes, request)
            with self._lock_idempotency_key(actor, request) as prefix:
                request_id = prefix and await self._request_id(prefix, request, body)
                async with attempt(request_id):
                    answer = await operation.handler(Call(request, actor, request_id), body)
        return answer if isinstance(answer, web.StreamResponse) else _json(answer, operation.status)

    def _caller(self, operation: Operation, request: web.Request) -> str:
        """Compare digests, and compare with every token, so that the time taken reveals nothing about any of them."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        grounds, why = Grounds.NO_TOKEN, "Send a token from http.tokens in the header: Authorization: Bearer TOKEN"
        if scheme.lower() == "bearer":
            given = _hashed(token.strip())
            for name in [name for name, digest in self._digests.items() if hmac.compare_digest(digest, given)]:
                return TOKEN + name
            grounds, why = Grounds.WRONG_TOKEN, "That token is not among http.tokens in the service's settings."
        self._refusals.count(RefusalRecord(grounds, operation.verb, way=Way.API, place=request.remote or ""))
        raise Refused(401, grounds, why)

    @contextmanager
    def _lock_idempotency_key(self, actor: str, request: web.Request) -> Iterator[str | None]:
        if (key := request.headers.get(KEY_HEADER)) is None:
            yield None
            return
        if not 0 < len(key) <= MAX_KEY_CHARACTERS:
            raise Refused(400, "bad_key", f"{KEY_HEADER} must have 1 to {MAX_KEY_CHARACTERS} characters.")
        if (prefix := f"{actor}:{_hashed(key).hex()[:32]}:") in self._in_flight:
            raise Refused(429, "key_in_use")
        self._in_flight.add(prefix)
        try:
            yield prefix
        finally:
            self._in_flight.remove(prefix)

    async def _request_id(self, prefix: str, request: web.Request, body: BaseModel) -> str:
        request_id = prefix + digest_of([request.path.removesuffix("/"), body.model_dump()])[:16]
        if await self._store.quick_read(partial(requests.first_under, prefix=prefix)) not in (None, request_id):
            raise Refused(422, "key_reused", f"That {KEY_HEADER} was used for another request. Give each its own.")
        return request_id


def _hashed(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogateescape")).digest()


def refusal_for(error: Exception, request: web.Request) -> web.Response:
    message, headers = str(error), {}
    match error:
        case Refused():
            status, code = error.status, error.code
        case errors.UnknownRun():
            status, code = 404, "unknown_run"
            message = f"There is no run {error.run} that this token may see. GET /v1/runs lists them."
        case errors.ControlRefused():
            status, code = 409, error.code
        case web.HTTPException():
            status, code = error.status, "no_such_operation"
            message = f"There is no {request.method} {request.path[:100]}. /v1/openapi.json lists what there is."
            if allowed := error.headers.get("Allow"):
                message, headers = f"{message} That path takes {allowed}.", {"Allow": allowed}
        case _ if known := next(filter(None, map(_BY_ERROR.get, type(error).__mro__)), None):
            status, code = known
        case _:
            log.error("%s %s failed", request.method, request.match_info.route.name, exc_info=error)
            status, code, message = 500, "internal", STATUSES[500].meaning
    response = _json(Refusal(error=code, message=scrub(_shortened(message))), status)
    response.headers.update(STATUSES[status].headers if status in STATUSES else headers)
    return response


def _shortened(message: str) -> str:
    """A message may quote a very long field. The cause comes first and the fix last, so both ends are kept."""
    half = MAX_REFUSAL_CHARACTERS // 2
    return message if len(message) <= MAX_REFUSAL_CHARACTERS else f"{message[:half]}…{message[-half:]}"


def _json(answer: BaseModel, status: int) -> web.Response:
    return web.Response(text=answer.model_dump_json(), status=status, content_type="application/json")
