"""What differs between the kinds of webhook: how a delivery proves who sent it, and how a repeat is known."""

import base64
import hmac
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_to_bytes

from handrail.bot.web.api.calls import KEY_HEADER
from handrail.bot.web.api.statuses import Refused

TOLERANCE_SECONDS = 300
"""How far a signed timestamp may be from now. Stripe's and Standard Webhooks' own libraries allow the same."""


@dataclass(frozen=True)
class Delivery(ABC):
    headers: Mapping[str, str]
    body: bytes

    @abstractmethod
    def verify(self, secret: bytes, now: float) -> None:
        """Raises `Refused` unless it comes from someone who has the secret."""

    @abstractmethod
    def id(self, value: Any) -> str | None:
        """The sender's own id, which a redelivery has too. `value` is the parsed body."""

    @property
    def has_a_trusted_id(self) -> bool:
        """If not, a second delivery of the same body is a repeat, whatever id it claims."""
        return True

    @property
    def json(self) -> bytes:
        return self.body

    def is_a_ping(self, value: Any) -> bool:
        return False

    def _header(self, *names: str) -> str:
        if value := next(filter(None, map(self.headers.get, names)), None):
            return value
        fix = "Give the sender the secret, and check the webhook's kind in the settings."
        raise Refused(401, "no_signature", f"The header {names[0]} is missing. {fix}")


class GitHub(Delivery):
    """It signs neither a time nor its id."""

    def verify(self, secret: bytes, now: float) -> None:
        expected = "sha256=" + hmac.digest(secret, self.body, "sha256").hex()
        _require_signed(expected, [self._header("X-Hub-Signature-256")])

    def id(self, value: Any) -> str | None:
        return self.headers.get("X-GitHub-Delivery")

    @property
    def has_a_trusted_id(self) -> bool:
        return False

    @property
    def json(self) -> bytes:
        """By default, GitHub sends a form whose one field has the JSON."""
        is_a_form = self.body.startswith(b"payload=")
        return unquote_to_bytes(self.body.removeprefix(b"payload=").replace(b"+", b" ")) if is_a_form else self.body

    def is_a_ping(self, value: Any) -> bool:
        return self.headers.get("X-GitHub-Event") == "ping"


class Stripe(Delivery):
    def verify(self, secret: bytes, now: float) -> None:
        pairs = [part.strip().partition("=") for part in self._header("Stripe-Signature").split(",")]
        timestamp = next((value for scheme, _, value in pairs if scheme == "t"), "")
        expected = hmac.digest(secret, _bytes(f"{timestamp}.") + self.body, "sha256").hex()
        _require_signed(expected, (value for scheme, _, value in pairs if scheme == "v1"))
        _require_recent(timestamp, now)

    def id(self, value: Any) -> str | None:
        return str(value["id"]) if isinstance(value, dict) and "id" in value else None

    def is_a_ping(self, value: Any) -> bool:
        return isinstance(value, dict) and value.get("type") == "v2.core.event_destination.ping"


class Standard(Delivery):
    def verify(self, secret: bytes, now: float) -> None:
        signatures, timestamp = self._header("webhook-signature"), self._header("webhook-timestamp")
        signed = _bytes(f"{self._header('webhook-id')}.{timestamp}.") + self.body
        _require_signed("v1," + base64.b64encode(hmac.digest(secret, signed, "sha256")).decode(), signatures.split())
        _require_recent(timestamp, now)

    def id(self, value: Any) -> str | None:
        return self._header("webhook-id")


class Token(Delivery):
    def verify(self, secret: bytes, now: float) -> None:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refused(401, "no_token", "Send the webhook's secret in the header: Authorization: Bearer SECRET")
        if not hmac.compare_digest(_bytes(token.strip()), secret):
            raise Refused(401, "wrong_token", "That token is not the webhook's secret in the service's settings.")

    def id(self, value: Any) -> str | None:
        return self.headers.get(KEY_HEADER)


KINDS: dict[str, type[Delivery]] = {"github": GitHub, "stripe": Stripe, "standard": Standard, "token": Token}


def _require_signed(expected: str, signatures: Iterable[str]) -> None:
    """While a secret is being replaced, a sender signs with both. One match is enough."""
    if not any(hmac.compare_digest(_bytes(signature), expected.encode()) for signature in signatures):
        fix = "Check that the sender has the secret that is in the settings, and that no proxy alters the body."
        raise Refused(401, "wrong_signature", f"The signature does not match. {fix}")


def _require_recent(timestamp: str, now: float) -> None:
    if not (timestamp.isdecimal() and len(timestamp) < 20 and abs(int(timestamp) - now) <= TOLERANCE_SECONDS):
        cause = f"The signed timestamp is not within {TOLERANCE_SECONDS} seconds of the service's clock."
        raise Refused(401, "stale", f"{cause} Have the sender deliver it again, or correct the clock.")


def _bytes(header: str) -> bytes:
    return header.encode(errors="surrogateescape")
