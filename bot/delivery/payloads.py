"""Cards as the outbox stores them."""

from pydantic import ConfigDict, TypeAdapter

from handrail.adapters.messages import Card

_CARD = TypeAdapter(tuple[Card], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def pack(card: Card) -> str:
    return _CARD.dump_json((card,)).decode()[1:-1]


def unpack(payload: str) -> Card:
    return _CARD.validate_json(f"[{payload}]")[0]
