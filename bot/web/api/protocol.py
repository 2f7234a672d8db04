"""What every operation shares: who is calling, a checked body, `Idempotency-Key`, and refusals as JSON."""

import hashlib
import hmac
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, SecretStr, ValidationError

from handrail.bot.settings.errors import SetupError
from handrail.bot.web.api.bodies import Refusal
from handrail.bot.web.api.calls import KEY_HEADER, Call, Operation
from handrail.bot.web.api.openapi import document
from handrail.runtime import errors
from handrail.runtime.roles import TOKEN
from handrail.runtime.scripts.messages import explain
from handrail.runtime.values.digests import digest_of
from handrail.storage.errors import StorageError
from handrail.storage.store import Store
from handrail.storage.tables import requests
from handrail.text import scrub, well_formed_json

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 1_000_000
MAX_KEY_CHARACTERS = 255
MAX_REFUSAL_CHARACTERS = 1500

_STATUSES: dict[type[Exception], tuple[int, str]] = {
    errors.UnknownTask: (404, "unknown_task"),
    errors.NotAllowed: (403, "not_allowed"),
    errors.UnknownPerson: (422, "unknown_person"),
    errors.InvalidInput: (422, "invalid_input"),
    errors.RequestRefused: (422, "invalid"),
    SetupError: (422, "invalid"),
    StorageError: (503, "database"),
}


class Refused(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def sub_application(
    store: Store, tokens: Mapping[str, SecretStr], operations: Sequence[Operation], count: Callable[[str, int], None]
) -> web.Application:
    @web.middleware
    async def as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request)
        except Exception as error:
            response = _refusal(error, request)
        count(request.match_info.route.name or "none", response.status)
        return response

    async def describe(_: web.Request) -> web.Response:
        return web.json_response(document(operations))

    shared, app = _RequestHandler(store, tokens), web.Application(middlewares=[as_json])
    app.router.add_get("/openapi.json", describe, name="openapi")
    for operation in operations:
        handler = partial(shared.handle, operation)
        app.router.add_route(operation.method, operation.path, handler, name=operation.name)
    return app


class _RequestHandler:
    def __init__(self, store: Store, tokens: Mapping[str, SecretStr]) -> None:
        self._store = store
        self._digests = {name: _hashed(token.get_secret_value()) for name, token in tokens.items()}
        self._in_flight: set[str] = set()

    async def handle(self, operation: Operation, request: web.Request) -> web.StreamResponse:
        actor = self._caller(request)
        if operation.method == "GET":
            answer = await operation.handler(Call(request, actor, None), _query(operation.takes, request))
        else:
            body = await _body(operation.takes, request)
            with self._lock_idempotency_key(actor, request) as prefix:
                request_id = prefix and await self._request_id(prefix, request, body)
                answer = await operation.handler(Call(request, actor, request_id), body)
        return answer if isinstance(answer, web.StreamResponse) else _json(answer, operation.status)

    def _caller(self, request: web.Request) -> str:
        """Compare digests, and compare with every token, so that the time taken reveals nothing about any of them."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refused(401, "no_token", "Send a token from http.tokens in the header: Authorization: Bearer TOKEN")
        given = _hashed(token.strip())
        for name in [name for name, digest in self._digests.items() if hmac.compare_digest(digest, given)]:
            return TOKEN + name
        raise Refused(401, "wrong_token", "That token is not among http.tokens in the service's settings.")

    @contextmanager
    def _lock_idempotency_key(self, actor: str, request: web.Request) -> Iterator[str | None]:
        if (key := request.headers.get(KEY_HEADER)) is None:
            yield None
            return
        if not 0 < len(key) <= MAX_KEY_CHARACTERS:
            raise Refused(400, "bad_key", f"{KEY_HEADER} must have 1 to {MAX_KEY_CHARACTERS} characters.")
        if (prefix := f"{actor}:{_hashed(key).hex()[:32]}:") in self._in_flight:
            raise Refused(429, "key_in_use", f"A request with that {KEY_HEADER} is under way. Send it again shortly.")
        self._in_flight.add(prefix)
        try:
            yield prefix
        finally:
            self._in_flight.remove(prefix)

    async def _request_id(self, prefix: str, request: web.Request, body: BaseModel) -> str:
        request_id = prefix + digest_of([request.path, body.model_dump()])[:16]
        if await self._store.quick_read(partial(requests.first_under, prefix=prefix)) not in (None, request_id):
            raise Refused(422, "key_reused", f"That {KEY_HEADER} was used for another request. Give each its own.")
        return request_id


def _hashed(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogateescape")).digest()


async def _body(model: type[BaseModel], request: web.Request) -> BaseModel:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES)
    try:
        content = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        return model.model_validate_json(well_formed_json(content.decode("utf-8-sig", "replace")) or "{}")
    except (web.RequestPayloadError, ConnectionError):
        raise Refused(400, "malformed", "The body cannot be read. Send JSON, in UTF-8.") from None
    except ValidationError as error:
        if error.errors()[0]["type"] == "json_invalid":
            raise Refused(400, "malformed", f"{explain(error, model)} Send JSON, in UTF-8.") from None
        raise Refused(422, "invalid", explain(error, model)) from None


def _query(model: type[BaseModel], request: web.Request) -> BaseModel:
    try:
        return model.model_validate(dict(request.query))
    except ValidationError as error:
        raise Refused(422, "invalid", explain(error, model)) from None


def _refusal(error: Exception, request: web.Request) -> web.Response:
    message = str(error)
    match error:
        case Refused():
            status, code = error.status, error.code
        case errors.UnknownRun():
            status, code = 404, "unknown_run"
            message = f"There is no run {error.run} that this token may see. GET /v1/runs lists them."
        case errors.ControlRefused():
            status, code = 409, error.code
        case web.HTTPRequestEntityTooLarge():
            status, code, message = 413, "too_large", f"The body is over the limit of {MAX_BODY_BYTES:,} bytes."
        case web.HTTPException():
            status, code = error.status, "no_such_operation"
            message = f"There is no {request.method} {request.path[:100]}. /v1/openapi.json lists what there is."
        case _ if known := next(filter(None, map(_STATUSES.get, type(error).__mro__)), None):
            status, code = known
        case _:
            log.error("%s %s failed", request.method, request.match_info.route.name, exc_info=error)
            status, code, message = 500, "internal", "Something went wrong, and it is in the service's log."
    response = _json(Refusal(error=code, message=scrub(_shortened(message))), status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _shortened(message: str) -> str:
    """A message may quote a very long field. The cause comes first and the fix last, so both ends are kept."""
    half = MAX_REFUSAL_CHARACTERS // 2
    return message if len(message) <= MAX_REFUSAL_CHARACTERS else f"{message[:half]}…{message[-half:]}"


def _json(answer: BaseModel, status: int) -> web.Response:
    return web.Response(text=answer.model_dump_json(), status=status, content_type="application/json")
