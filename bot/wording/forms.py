"""A form as a platform's dialog, and as messages that ask for one field at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.adapters.messages import Button, Choice, Field
from handrail.bot.wording import inputs
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.errors import in_own_words
from handrail.bot.wording.layout import as_text, tag_of
from handrail.runtime.errors import Problem
from handrail.runtime.values.codec import Unstorable, codec_for
from handrail.runtime.values.shapes import Shape
from handrail.runtime.values.typed import encode_given, matching_choice
from handrail.storage.secrets import for_people

MOST_BUTTONS = 12
MOST_IN_A_MENU = 100
LONGEST_LINE = 80
LONGEST_SHOWN = 1000


@dataclass(frozen=True)
class FormField:
    name: str
    label: str
    shape: Shape
    required: bool = True
    default: Any = None
    """What the field is when it is not given."""
    description: str = ""
    is_long: bool = False
    """People write sentences in it."""

    @property
    def tag(self) -> str:
        return tag_of(self.name)

    def options(self, words: Words) -> dict[str, tuple[str, Any]]:
        """Returns each choice's label and value, by a tag that still means the same after a deploy has added others."""
        choices = (True, False) if self.shape.kind == "boolean" else self.shape.choices
        return {tag_of(f"{self.name}={each}"): (as_typed(words, each) or "∅", each) for each in choices}


def label_of(words: Words, name: str) -> str:
    label = words.name(name).replace("_", " ").strip() or name
    return label[0].upper() + label[1:]


def as_typed(words: Words, value: Any) -> str:
    """Writes a value as a person would type it."""
    match plain := to_jsonable_python(value, fallback=str, bytes_mode="base64"):
        case None:
            return ""
        case bool():
            return words("button.yes" if plain else "button.no")
        case {"sha256": str(), "name": str(name)}:
            return name
        case [*items] if all(isinstance(item, dict) and "sha256" in item for item in items):
            return ", ".join(as_typed(words, item) for item in items)
        case [*items] if not any(isinstance(item, dict | list) or "," in str(item) for item in items):
            return ", ".join(map(as_text, items))
    return as_text(plain)


def shown(words: Words, value: Any, limit: int = LONGEST_SHOWN) -> str:
    return clip(for_people(as_typed(words, value)), limit) or words("form.empty")


def listed(words: Words, fields: Sequence[FormField], values: Mapping[str, Any]) -> list[str]:
    return [
        words("form.value", name=each.label, value=shown(words, values.get(each.name, each.default))) for each in fields
    ]


def complaint(words: Words, field: FormField, problem: Problem) -> str:
    given, needed = clip(problem.given, 80), inputs.shape_phrase(words, field.shape)
    if problem.kind == "missing":
        return words("start.missing", name=field.label, shape=needed)
    if detail := inputs.why_invalid(field.shape, problem.detail):
        return words("start.out_of_bounds", name=field.label, given=given, complaint=in_own_words(words, detail))
    return words("start.invalid", name=field.label, shape=needed, given=given)


def how_to_answer(words: Words, field: FormField, who: str, *, again: bool) -> str:
    """`who` is given in a shared chat, where the bot may be sent only the replies to its own messages."""
    if 0 < len(field.options(words)) <= MOST_BUTTONS:
        return words("form.choose_there", who=who) if who else words("form.choose")
    needed = words("form.another") if again else inputs.shape_phrase(words, field.shape)
    if field.shape.kind == "text" and not again:
        return words("form.reply_there", who=who, shape=words("form.it")) if who else words("form.type")
    return words("form.reply_there", who=who, shape=needed) if who else words("question.how", shape=needed)


def choice_buttons(words: Words, form_id: str, field: FormField) -> list[Button]:
    options = field.options(words)
    buttons = [words.button(label, "pick", form_id, tag) for tag, (label, _) in options.items()]
    return buttons if len(buttons) <= MOST_BUTTONS else []


def dialog_field(words: Words, field: FormField, values: Mapping[str, Any]) -> Field:
    text = for_people(as_typed(words, values.get(field.name, field.default)))
    common: dict[str, Any] = {"name": field.name, "label": field.label, "required": field.required}
    if 0 < len(options := field.options(words)) <= MOST_IN_A_MENU:
        choices = tuple(Choice(label, tag) for tag, (label, _) in options.items())
        named = matching_choice(field.shape, text)
        chosen = next((tag for tag, (label, value) in options.items() if label == text or value in named), "")
        return Field(**common, kind="choice", choices=choices, value=chosen, hint=field.description)
    if field.shape.kind == "date":
        return Field(**common, kind="date", value=_as_a_date(text), hint=field.description)
    needed = "" if field.shape.kind == "text" else words("form.hint", shape=inputs.shape_phrase(words, field.shape))
    is_long = field.is_long or field.shape.kind == "json" or "\n" in text or len(text) > LONGEST_LINE
    hint = words.sentences(field.description, needed)
    return Field(**common, kind="paragraph" if is_long else "line", value=text, hint=hint)


def _as_a_date(text: str) -> str:
    """A calendar takes a date in only one of the forms that people type."""
    try:
        return str(encode_given(codec_for(date), text)[1])
    except Unstorable:
        return ""
