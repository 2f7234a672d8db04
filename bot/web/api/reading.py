"""Reads a request's body or query into its model, in the forms that common clients send."""

import gzip
import io
import json
import zlib
from contextlib import suppress

from aiohttp import hdrs, web
from pydantic import BaseModel, ValidationError

from handrail.bot.web.api.statuses import ENCODINGS, STATUSES, Refused
from handrail.bot.web.limits import MAX_BODY_BYTES
from handrail.runtime.scripts.messages import explain
from handrail.text import well_formed_json


async def body_of(model: type[BaseModel], request: web.Request) -> BaseModel:
    """The Content-Type is not checked, since `curl -d` calls any body a form."""
    text = well_formed_json(_decoded(await _content(request), request)).strip()
    try:
        return model.model_validate_json("{}" if text in ("", "null") else text)
    except ValidationError as error:
        if error.errors()[0]["type"] != "json_invalid":
            raise Refused(422, "invalid", explain(error, model)) from None
        if request.content_type.startswith("multipart/"):
            raise _unsupported("It is a multipart form.") from None
        raise Refused(400, "malformed", f"{explain(error, model)} Send a JSON object, in UTF-8.") from None


def query_of(model: type[BaseModel], request: web.Request) -> BaseModel:
    query = request.query
    if repeated := next((name for name in model.model_fields if len(set(query.getall(name, ()))) > 1), None):
        raise Refused(422, "invalid", f"{repeated}: it is given several times. Make one request for each value.")
    try:
        return model.model_validate(dict(query))
    except ValidationError as error:
        raise Refused(422, "invalid", explain(error, model)) from None


async def bytes_of(request: web.Request) -> bytes:
    """Returns the body as it was sent."""
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise Refused(413, "too_large")
    try:
        return await request.clone(client_max_size=MAX_BODY_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise Refused(413, "too_large") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Refused(400, "malformed", "The body did not arrive whole. Send it again.") from None


async def _content(request: web.Request) -> bytes:
    """The server leaves bodies packed, so that only a caller with a token can make it unpack one."""
    encoding = request.headers.get(hdrs.CONTENT_ENCODING, "").strip().lower().removeprefix("x-")
    if encoding not in ("", "identity", *ENCODINGS):
        raise _unsupported(f"Its Content-Encoding is {encoding[:40]}.")
    content = await bytes_of(request)
    try:
        content = _unpacked(content, encoding) if content and encoding in ENCODINGS else content
    except (OSError, EOFError, zlib.error):
        raise Refused(400, "malformed", f"The body is not valid {encoding}, as its Content-Encoding says.") from None
    if len(content) > MAX_BODY_BYTES:
        raise Refused(413, "too_large")
    return content


def _unpacked(content: bytes, encoding: str) -> bytes:
    """Stops one byte past the limit."""
    if encoding == "gzip":
        return gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BODY_BYTES + 1)
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(content, MAX_BODY_BYTES + 1)
    # Some clients leave out the zlib header, as RFC 9110 notes in section 8.4.1.2.
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, MAX_BODY_BYTES + 1)


def _decoded(content: bytes, request: web.Request) -> str:
    """JSON has no charset parameter (RFC 8259, section 11), and its first four bytes tell UTF-8, -16 and -32 apart."""
    try:
        return content.decode(json.detect_encoding(content) if len(content) >= 4 else "utf-8-sig")
    except UnicodeDecodeError:
        if (charset := request.charset) and not charset.lower().startswith("utf"):
            raise _unsupported(f"Its charset is {charset[:40]}.") from None
        return content.decode("utf-8-sig", "replace")  # A script may pass on stray bytes that a command printed.


def _unsupported(cause: str) -> Refused:
    return Refused(415, "unsupported", f"{STATUSES[415].meaning} {cause}")
