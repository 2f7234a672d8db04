"""Checks a delivery, finds its key, and answers only once its event is stored."""

import hashlib
import logging
from collections.abc import Mapping
from typing import Any

from aiohttp import hdrs, web
from pydantic_core import from_json

from handrail.bot.settings.webhooks import Webhook, as_compared
from handrail.bot.web.api.protocol import refusal_for
from handrail.bot.web.api.reading import bytes_of
from handrail.bot.web.api.statuses import Refused
from handrail.bot.web.hooks.senders import KINDS, Delivery
from handrail.runtime.base.clock import Clock
from handrail.runtime.state.published_events import Publication, key_text, topic_of
from handrail.runtime.values.codec import Unstorable, codec_for
from handrail.storage.store import Store
from handrail.text import well_formed_json

log = logging.getLogger(__name__)


class Receiver:
    def __init__(self, store: Store, clock: Clock, webhooks: Mapping[str, Webhook]) -> None:
        self._store = store
        self._clock = clock
        self._webhooks = webhooks

    def routes(self) -> list[web.RouteDef]:
        return [web.post(path, self._respond) for path in ("/hooks/{name}", "/hooks/{name}/")]

    async def _respond(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        try:
            if name not in self._webhooks:
                raise Refused(
                    404, "unknown_webhook", "No webhook has that name. `handrail doctor` lists the addresses."
                )
            webhook = self._webhooks[name]
            delivery = KINDS[webhook.kind](request.headers, await bytes_of(request))
            delivery.verify(webhook.signing_key, self._clock.now())
            return web.json_response(await self._accept(name, webhook, delivery))
        except Exception as error:
            response = refusal_for(error, request)
            if response.status == 401 and self._webhooks[name].kind != "token":
                del response.headers[hdrs.WWW_AUTHENTICATE]  # it wants no bearer token
            elif response.status == 422:  # it is from the real sender, so the settings are most likely at fault
                log.warning("The webhook %s refused a delivery: %s", name, error)
            return response

    async def _accept(self, name: str, webhook: Webhook, delivery: Delivery) -> dict[str, Any]:
        value = _parsed(delivery.json)
        if delivery.is_a_ping(value):
            return {"outcome": "pong"}
        for path, wanted in webhook.when.items():
            if as_compared(_field(value, path)) not in wanted:
                return {"outcome": "dropped", "message": f"Its {path} is not one that webhooks.{name}.when lists."}
        key, actor, sent_id = _key_in(value, name, webhook.key), f"webhook:{name}", delivery.id(value)
        try:
            stored, _ = codec_for(Any).round_trip(value)
        except Unstorable as error:
            raise Refused(422, "invalid", f"The body cannot be stored: {error}.") from None
        request_id = _scoped(actor, sent_id.encode(errors="replace")) if sent_id else None
        body_id = None if sent_id and delivery.has_a_trusted_id else _scoped(actor, delivery.json)
        publication = Publication(topic_of(name, key), stored, actor, self._clock.now(), request_id, body_id)
        if (waits := await self._store.write(publication)) is None:
            return {"outcome": "repeat", "key": key}
        return {"outcome": "published", "key": key, "waits": waits}


def _parsed(content: bytes) -> Any:
    try:
        return from_json(well_formed_json(content.decode("utf-8-sig")))
    except ValueError:
        raise Refused(400, "malformed", "The body is not JSON. Send JSON in UTF-8, not compressed.") from None


def _field(value: Any, path: str) -> Any:
    """Returns None if the body has no such field."""
    for part in path.split("."):
        if isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            value = value.get(part) if isinstance(value, dict) else None
    return value


def _key_in(value: Any, name: str, path: str) -> str:
    fix = f"Correct webhooks.{name}.key, or drop such deliveries with webhooks.{name}.when."
    if (key := _field(value, path)) is None:
        raise Refused(422, "no_key", f"The body has no {path}. {fix}")
    try:
        return key_text(key)
    except (TypeError, ValueError) as error:
        raise Refused(422, "no_key", f"The body's {path} is no key. {error} {fix}") from None


def _scoped(actor: str, identity: bytes) -> str:
    """Two webhooks may be sent the same delivery, and it is no repeat for either."""
    return f"{actor}:{hashlib.sha256(identity).hexdigest()}"
