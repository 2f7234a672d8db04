"""Forms as modals, and what comes back from them.

Labels are shortened to fit. A value never is: a form that Slack cannot show whole is refused.
"""

import json
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

from handrail.adapters.adapter import FieldErrors
from handrail.adapters.errors import Refused
from handrail.adapters.messages import Card, Field, Form, Incoming, Place, Text
from handrail.adapters.shared.spans import links_in, with_addresses
from handrail.adapters.shared.splitting import PLACEHOLDER, clip, utf16_length
from handrail.adapters.slack import rendering
from handrail.adapters.slack.rendering import MOST_BLOCKS_IN_A_VIEW, Block, plain_text
from handrail.text import scrub

CALLBACK_ID = "handrail_form"
MOST_OPTIONS = 100
TITLE_LIMIT = 24
"""The labels of the modal's two buttons have the same limit."""
LABEL_LIMIT = 2000
OPTION_LABEL_LIMIT = 75
OPTION_VALUE_LIMIT = 150
VALUE_LIMIT = 3000
BLOCK_ID_LIMIT = 255

_ACTION_ID = "value"


class Opening(NamedTuple):
    """Where a form was opened. A submission has no channel, so this travels in the view."""

    chat: str
    thread: str
    private: bool
    ref: str
    data: str

    @property
    def place(self) -> Place:
        return Place(self.chat, self.thread)


def view(opener: Incoming, form: Form) -> Block:
    body = rendering.split(Card(body=form.body)) if any(each.text.strip() for each in form.body) else []
    blocks = [block for part in body for block in rendering.blocks(part)]
    blocks += [block for field in form.fields for block in (_input(field), *_links_of(field))]
    _require(bool(form.fields), "a form with no field, since it shows errors only beside one")
    _require(len(blocks) <= MOST_BLOCKS_IN_A_VIEW, f"more than {MOST_BLOCKS_IN_A_VIEW} fields and paragraphs")
    opening = Opening(opener.place.chat, opener.place.thread, opener.private, opener.ref, form.data)
    return {
        "type": "modal",
        "callback_id": CALLBACK_ID,
        "private_metadata": json.dumps(opening._asdict()),
        "title": plain_text(form.title, TITLE_LIMIT),
        "submit": plain_text(form.submit_label, TITLE_LIMIT),
        "close": plain_text(form.cancel_label, TITLE_LIMIT),
        "blocks": blocks,
    }


def opening_of(submitted: Block) -> Opening:
    return Opening(**json.loads(submitted["private_metadata"]))


def values_of(submitted: Block) -> dict[str, str]:
    return {name: scrub(_value(state[_ACTION_ID])) for name, state in submitted["state"]["values"].items()}


def errors_response(submitted: Block, errors: FieldErrors) -> dict[str, Any]:
    """Slack shows an error only beside a field, so one that is about no field of the form goes beside the first."""
    names = [block["block_id"] for block in submitted["blocks"] if block["type"] == "input"]
    shown: dict[str, list[str]] = {}
    for name, error in errors.items():
        shown.setdefault(name if name in names else names[0], []).append(scrub(error).strip() or PLACEHOLDER)
    return {
        "response_action": "errors",
        "errors": {name: clip(" ".join(texts), LABEL_LIMIT) for name, texts in shown.items()},
    }


def _value(state: Block) -> str:
    return str(
        (state.get("selected_option") or {}).get("value") or state.get("selected_date") or state.get("value") or ""
    )


def _input(field: Field) -> Block:
    _require(0 < utf16_length(field.name) <= BLOCK_ID_LIMIT, f"a field whose name is over {BLOCK_ID_LIMIT} characters")
    element = {"choice": _select, "date": _date_picker}.get(field.kind, _text_input)(field)
    hint = {"hint": plain_text(field.hint, LABEL_LIMIT)} if field.hint.strip() else {}
    return {
        "type": "input",
        "block_id": field.name,
        "label": plain_text(field.label.strip() or field.name, LABEL_LIMIT),
        "optional": not field.required,
        "element": {"action_id": _ACTION_ID, **element},
        **hint,
    }


def _links_of(field: Field) -> list[Block]:
    """A label and a hint are plain text, so their addresses are repeated below the field as links."""
    links = links_in(with_addresses(f"{field.label}\n{field.hint}"))
    return rendering.blocks(Card(body=(Text("\n".join(links)),))) if links else []


def _text_input(field: Field) -> Block:
    _require(utf16_length(field.value) <= VALUE_LIMIT, f"a value of more than {VALUE_LIMIT:,} characters")
    initial = {"initial_value": scrub(field.value)} if field.value else {}
    # A box of one line would join the lines of its value.
    return {"type": "plain_text_input", "multiline": field.kind == "paragraph" or "\n" in field.value, **initial}


def _date_picker(field: Field) -> Block:
    initial = {}
    with suppress(ValueError):
        initial["initial_date"] = date.fromisoformat(field.value).isoformat()
    return {"type": "datepicker", **initial}


def _select(field: Field) -> Block:
    options: list[Block] = [
        {"text": plain_text(choice.label, OPTION_LABEL_LIMIT), "value": choice.value} for choice in field.choices
    ]
    _require(0 < len(options) <= MOST_OPTIONS, f"a field with no choices, or more than {MOST_OPTIONS}")
    _require(
        all(0 < utf16_length(choice.value) <= OPTION_VALUE_LIMIT for choice in field.choices),
        f"a choice whose value is empty or over {OPTION_VALUE_LIMIT} characters",
    )
    _require(
        len({option["text"]["text"] for option in options}) == len({choice.label for choice in field.choices}),
        f"choices that differ only after {OPTION_LABEL_LIMIT} characters",
    )
    chosen = next((option for option in options if option["value"] == field.value), None)
    initial = {"initial_option": chosen} if chosen else {}
    return {"type": "static_select", "options": options, **initial}


def _require(fits: bool, what: str) -> None:
    if not fits:
        raise Refused(f"Slack cannot show {what}.")
