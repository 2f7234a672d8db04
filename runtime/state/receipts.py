"""How receipts are stored and read. One from a look-up or a person is kept even if it does not fit the annotation."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.runtime.failures import short_repr
from handrail.runtime.state.actions import BRIEF_CHARACTERS
from handrail.runtime.values.codec import MAX_VALUE_BYTES, Codec, Unstorable
from handrail.runtime.values.files import with_files
from handrail.runtime.values.typed import encode_given
from handrail.runtime.values.unicode import well_formed_value, with_bytes_marked
from handrail.storage.records.actions import ActionRecord, ActionState, SettledBy
from handrail.storage.secrets import blank_json
from handrail.text import well_formed_json

_LOOSE = '{"handrail.loose":'
_SKIPPED = '{"handrail.skipped":'


def as_stored(value: Any, secrets: Iterable[str] = ()) -> str:
    """Returns JSON for any value at all. What cannot be JSON becomes text, and what is too long is cut."""
    with suppress(Exception):
        value = with_bytes_marked(well_formed_value(value))
    try:
        text = json.dumps(to_jsonable_python(value, bytes_mode="base64", fallback=short_repr))
    except Exception:  # it refers to itself, or its own code raised
        text = json.dumps(f"<{type(value).__name__}>")
    text = blank_json(well_formed_json(text), secrets)
    return text if len(text) <= MAX_VALUE_BYTES else json.dumps(text[:BRIEF_CHARACTERS] + "…")


def outcome_of(action: ActionRecord) -> str:
    """Returns the outcome that the replay log stores for the action's call."""
    if action.receipt and action.settled_by is SettledBy.RECEIPT and not action.error:
        return action.receipt
    if action.state is ActionState.SKIPPED:
        return f'{_SKIPPED}"{action.settled_by}"}}'
    return _as_loose(action)


def of_action(codec: Codec, action: ActionRecord) -> Any:
    """Returns a done action's receipt, as plain JSON values if it does not fit the annotation."""
    return decode(codec, _as_loose(action))


def _as_loose(action: ActionRecord) -> str:
    return f"{_LOOSE}{action.receipt or 'null'}}}"


def skipped_by(outcome: str) -> SettledBy | None:
    return SettledBy(json.loads(outcome.removeprefix(_SKIPPED)[:-1])) if outcome.startswith(_SKIPPED) else None


def decode(codec: Codec, outcome: str) -> Any:
    if skipped_by(outcome):
        return None
    if not outcome.startswith(_LOOSE):
        return codec.decode(outcome)
    text = outcome.removeprefix(_LOOSE)[:-1]
    with suppress(Unstorable):
        return codec.decode(text)
    value = json.loads(text)
    if isinstance(value, str):  # as a person typed it, and most likely an id
        for reading in (value, {"id": value}):
            with suppress(Unstorable):
                return encode_given(codec, reading)[1]
    return with_files(value)
