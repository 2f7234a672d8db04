"""Cards as the outbox stores them."""

from pydantic import ConfigDict, TypeAdapter

from handrail.adapters.messages import Card

_CARDS = TypeAdapter(tuple[Card, ...], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def pack(*cards: Card) -> str:
    """Serialises cards for the outbox. They are posted in order, so the last comes only after all the others."""
    return _CARDS.dump_json(cards).decode()


def unpack(payload: str) -> tuple[Card, ...]:
    return _CARDS.validate_json(payload)
