"""Cards as the outbox stores them."""

from pydantic import ConfigDict, TypeAdapter

from handrail.adapters.messages import Card

_CARDS = TypeAdapter(tuple[Card, ...], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def pack(*cards: Card) -> str:
    """Of several, the last is posted only if all before it have been."""
    return _CARDS.dump_json(cards).decode()


def unpack(payload: str) -> tuple[Card, ...]:
    return _CARDS.validate_json(payload)
