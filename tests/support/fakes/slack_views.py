"""Checks Slack's views against the documented limits, and shows them as a person would see them."""

import html
import json
import re
from dataclasses import dataclass, field
from datetime import date

from tests.support.fakes.platform import ApiError, utf16_length
from tests.support.fakes.slack_blocks import read_message


@dataclass(eq=False)
class Input:
    """A field of a modal."""

    name: str
    label: str
    kind: str
    """It is "line", "paragraph", "choice" or "date"."""
    value: str
    """What it shows now. For a choice, that is the label."""
    required: bool
    hint: str
    options: dict[str, dict] = field(repr=False)
    element: dict = field(repr=False)

    @property
    def choices(self):
        return list(self.options)

    def enter(self, value):
        """Only what Slack's own client would let a person enter. A choice goes by its label or its value."""
        if self.kind == "choice" and value and value not in self.options:
            labels = {option["value"]: label for label, option in self.options.items()}
            assert value in labels, f"{self.label} offers only {self.choices}"
            value = labels[value]
        assert self.kind != "date" or not value or _is_a_date(value), "a date picker gives YYYY-MM-DD"
        assert self.kind != "line" or "\n" not in value, f"{self.label} has one line"
        assert utf16_length(value) <= 3000, "a field takes 3,000 characters"
        self.value = value

    def state(self):
        assert self.value or not self.required, f"Slack does not submit a modal while {self.label} is empty"
        key = {"choice": "selected_option", "date": "selected_date"}.get(self.kind, "value")
        value = self.options.get(self.value) if self.kind == "choice" else self.value or None
        return {self.element["action_id"]: {"type": self.element["type"], key: value}}


class Modal:
    """A modal on one person's screen. `modal["Amount"]` is a field, by its label or its name."""

    def __init__(self, view_id, person, view):
        _check_view(view, "modal")
        self.id, self.person, self.view = view_id, person, view
        self.title = _plain_text(view["title"], 24)
        self.fields = [_input(block) for block in view["blocks"] if block["type"] == "input"]
        _require("submit" in view or not self.fields)
        self.buttons = [_plain_text(view[key], 24) for key in ("submit", "close") if key in view]
        self.text, _, self.pings = _read([block for block in view["blocks"] if block["type"] != "input"])
        self.errors = {}
        """What the last submission was told, by the name of each field at fault."""
        self.is_open = True
        self.submitted = None
        """The last submission, which `FakeSlack.redeliver` takes."""

    def __repr__(self):
        return f"Modal({self.title!r}, {self.text!r}, {self.fields}, errors={self.errors}, is_open={self.is_open})"

    def __getitem__(self, key):
        found = [each for each in self.fields if key == each.name] or [e for e in self.fields if key == e.label]
        assert found, f"no field {key!r} in {self}"
        return found[0]

    @property
    def values(self):
        return {each.name: each.value for each in self.fields}

    def as_submitted(self):
        return self.view | {"id": self.id, "state": {"values": {each.name: each.state() for each in self.fields}}}

    def take(self, answer):
        """Show the acknowledgement of a submission. An empty one closes the modal."""
        self.errors = answer["errors"] if answer else {}
        self.is_open = self.is_open and bool(answer)
        assert not answer or answer["response_action"] == "errors", answer
        assert set(self.errors) <= set(self.values) and all(self.errors.values()), f"Slack cannot show {self.errors}"


class Home:
    """A person's Home tab. `FakeSlack.press` takes it in place of a post."""

    chat = ref = thread = ""

    def __init__(self):
        self.versions, self.button_data, self.past_button_data, self.pings = [], {}, {}, []

    def __repr__(self):
        return f"Home({self.versions[-1:]}, {self.buttons})"

    @property
    def text(self):
        return self.versions[-1]

    @property
    def buttons(self):
        return list(self.button_data)

    def show(self, view):
        _check_view(view, "home")
        blocks = [block for block in view["blocks"] if block["type"] != "divider"]
        beside = [{"type": "actions", "elements": [block["accessory"]]} for block in blocks if "accessory" in block]
        text, self.button_data, pings = _read(blocks + beside)
        self.versions.append(text)
        self.past_button_data |= self.button_data
        self.pings += pings


def _read(blocks):
    """A view may be longer than a message, so each block is read by itself."""
    read = [read_message({"blocks": [block]}) for block in blocks]
    buttons = {label: data for _, each, _ in read for label, data in each.items()}
    return "\n\n".join(text for text, _, _ in read if text), buttons, [ping for _, _, pings in read for ping in pings]


def _require(condition):
    if not condition:
        raise ApiError("invalid_arguments")


def _check_view(view, kind):
    if len(json.dumps(view, ensure_ascii=False).encode(errors="surrogatepass")) > 250_000:
        raise ApiError("view_too_large")
    block_ids = [block["block_id"] for block in view["blocks"] if "block_id" in block]
    _require(view["type"] == kind and len(view["blocks"]) <= 100 and len(set(block_ids)) == len(block_ids))
    _require(all(0 < len(each) <= 255 for each in block_ids) and len(view.get("callback_id", "")) <= 255)
    _require(len(view.get("private_metadata", "")) <= 3000)


def _plain_text(text_object, limit):
    text = text_object["text"]
    _require(text_object["type"] == "plain_text" and 0 < utf16_length(text) <= limit and _is_sendable(text))
    return html.unescape(text if text_object.get("emoji") is False else re.sub(r":\w+:", "🙂", text))


def _is_sendable(text):
    return not re.search("[\0\ud800-\udfff]", text)


def _is_a_date(text):
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _input(block):
    element, options = block["element"], {}
    if element["type"] == "static_select":
        offered, initial = element["options"], element.get("initial_option")
        _require(0 < len(offered) <= 100 and all(0 < len(option["value"]) <= 150 for option in offered))
        _require(len({option["value"] for option in offered}) == len(offered) and initial in (None, *offered))
        options = {_plain_text(option["text"], 75): option for option in offered}
        kind, value = "choice", _plain_text(initial["text"], 75) if initial else ""
    elif element["type"] == "datepicker":
        kind, value = "date", element.get("initial_date", "")
        _require("initial_date" not in element or _is_a_date(value))
    else:
        kind, value = "paragraph" if element.get("multiline") else "line", element.get("initial_value", "")
        _require(element["type"] == "plain_text_input" and utf16_length(value) <= 3000 and _is_sendable(value))
    label, hint = _plain_text(block["label"], 2000), _plain_text(block["hint"], 2000) if "hint" in block else ""
    return Input(block["block_id"], label, kind, value, not block.get("optional"), hint, options, element)
