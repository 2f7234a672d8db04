"""Short-lived tokens that identify a person. Each function works inside the caller's transaction."""

import hashlib
import secrets
from enum import Enum

from handrail.storage.tables import auth_tokens
from handrail.storage.transaction import Tx

ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
"""Codes that people type use only characters that cannot be mistaken for each other."""
MOST_MISSES = 50
"""A typed code is void after this many wrong guesses, whoever makes them."""


class Purpose(Enum):
    """What a token is for, with its lifetime in seconds."""

    PAIR = ("pair", 900)
    LINK = ("link", 600)
    SIGN_IN = ("sign_in", 600)
    SESSION = ("session", 12 * 3600)

    def __init__(self, key: str, lifetime: int) -> None:
        self.key = key
        self.lifetime = lifetime

    @property
    def is_typed(self) -> bool:
        return self in (Purpose.PAIR, Purpose.LINK)


def issue(tx: Tx, purpose: Purpose, person: str, now: float, *, secret: str = "") -> str:
    """Return a new token, random unless given. It replaces the person's previous one, unless it is for a session."""
    if purpose.is_typed:
        secret = secret or "-".join("".join(secrets.choice(ALPHABET) for _ in range(4)) for _ in range(2))
    else:
        secret = secret or secrets.token_hex(24)
    if purpose is not Purpose.SESSION:
        auth_tokens.remove_all(tx, purpose.key, person)
    auth_tokens.add(tx, _digest(secret), purpose.key, person, now, now + purpose.lifetime)
    return secret


def holder(tx: Tx, purpose: Purpose, secret: str, now: float) -> str | None:
    """Return whom the token was issued to, without using it up."""
    return auth_tokens.holder(tx, _digest(secret), purpose.key, now)


def redeem(tx: Tx, purpose: Purpose, secret: str, now: float) -> str | None:
    """Use the token up, and return whom it was issued to."""
    if (person := holder(tx, purpose, secret, now)) is not None:
        auth_tokens.remove(tx, _digest(secret))
    elif purpose.is_typed:
        auth_tokens.count_miss(tx, purpose.key, MOST_MISSES)
    return person


def _digest(secret: str) -> str:
    return hashlib.sha256("".join(filter(str.isalnum, secret)).upper().encode(errors="replace")).hexdigest()
