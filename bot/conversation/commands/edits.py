"""`edit`, with which a reviewer changes fields of what they are asked to approve."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from handrail.adapters.messages import Press
from handrail.bot.conversation.arguments import BadArguments, parse_arguments, plain_value
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import parse_control, sent_by
from handrail.bot.conversation.commands.reviews import (
    COMMENT_WITHIN,
    VERSION,
    objection_to,
    refusal_of,
    review_meant,
    split_version,
    with_card,
)
from handrail.bot.conversation.forms.base import OpenForm, new_form
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import CommandSpec, Context
from handrail.bot.conversation.target import nearby
from handrail.bot.conversation.text import fold, name_among, split_leading_run, unquoted
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer
from handrail.bot.wording import edits as wording
from handrail.bot.wording.forms import FormField, label_of
from handrail.bot.wording.layout import note
from handrail.runtime.controls.edits import check, shapes_of
from handrail.runtime.errors import ControlRefused, InvalidEdit, Problem
from handrail.runtime.ids import run_name
from handrail.runtime.values.field_types import are_equal
from handrail.storage.records.forms import FormRecord
from handrail.storage.records.reviews import Review
from handrail.storage.tables import reviews, runs
from handrail.storage.transaction import Tx

MOST_OPEN = 20

_ALSO_ASKS_FOR_CHANGES = pattern(r"(?:{also_edits})[\s:：]*(.*[=＝].*)", re.DOTALL | re.IGNORECASE)
_BEFORE_A_VALUE = pattern(r"\s*(?:[=＝:：]|{edit_to})\s*|\s+|(?=\d)", re.IGNORECASE)


class EditForm(OpenForm):
    """The editable fields of one version. It needs no summary, since the new version is shown for approval."""

    verbs = ("edit",)

    def __init__(self, turn: Turn, record: FormRecord, review: Review, content: str) -> None:
        self.review, self.run_id, self.question_id = review, review.run_id, review.question_id
        self._content, self._current = content, json.loads(content)
        fields = [
            FormField(name, label_of(turn.words, name), shape, self._is_required(name))
            for name, shape in shapes_of(review).items()
        ]
        super().__init__(turn, record, fields)

    @classmethod
    def load(cls, tx: Tx, context: Context, turn: Turn, record: FormRecord) -> "EditForm | Response":
        if review := reviews.find(tx, record.subject):
            return cls(turn, record, review, reviews.content(tx, review.id))
        return Response(note(turn.words("form.ended")))

    @property
    def values(self) -> dict[str, Any]:
        return {name: self._current[name] for name in self.fields} | self.record.given

    @property
    def title(self) -> str:
        return self.words("edit.title", run=run_name(self.review.run_id))

    def dialog_labels(self) -> tuple[str, str]:
        return self.title, self.words("button.save")

    @property
    def explanation(self) -> str:
        return self.words("edit.afresh")

    def problems(self) -> list[Problem]:
        return list(check(self.review, self._content, self.record.given).problems.values())

    def cancelled(self) -> str:
        return self.words("review.never_mind", run=run_name(self.review.run_id))

    def read_reply(self, *, is_direct: bool) -> str | None:
        is_recent = self.turn.received_at - self.record.at < COMMENT_WITHIN
        return super().read_reply(is_direct=is_direct) if is_direct or is_recent else None

    async def submit(self, context: Context) -> Response:
        return replace(await _apply(context, self.turn, self.review, self.record.given), closes_form=self.record.id)

    def _is_required(self, name: str) -> bool:
        return not self.review.editable[name].optional and self._current[name] not in ("", [])


async def _apply(context: Context, turn: Turn, review: Review, typed: Mapping[str, Any]) -> Response:
    """Puts what was typed for each field into this very version, and returns what to tell the sender."""
    words, run = turn.words, run_name(review.run_id)
    try:
        version = await context.runtime.edit(run, review.id, typed, **sent_by(turn))
    except ControlRefused as error:
        return await context.store.quick_read(partial(refusal_of, turn, review.id, error))
    except InvalidEdit as error:
        return Response(wording.invalid(words, review, error.problems), review.run_id)
    if version == review.id:
        return Response(note(words("edit.no_difference", run=run)), review.run_id)
    return await context.store.quick_read(partial(_after_the_edit, context, turn, version))


def _after_the_edit(context: Context, turn: Turn, version: str, tx: Tx) -> Response:
    """The new version is posted wherever its reviewers are asked. Someone who edits from elsewhere gets it there."""
    review = reviews.get(tx, version)
    places = context.audiences.of_review(runs.get(tx, review.run_id), review, *review.roles)
    if any(place.chat in turn.viewer.chats for place in places):
        return Response(run_id=review.run_id, acted=True)
    return replace(with_card(tx, turn, review, ""), acted=True)


async def _edit(context: Context, turn: Turn) -> Response:
    read = await context.store.quick_read(partial(_read, context, turn))
    if isinstance(read, EditForm):
        return await read.open_dialog(context) or read.ask_what_to_change()
    return read if isinstance(read, Response) else await _apply(context, turn, *read)


def _read(context: Context, turn: Turn, tx: Tx) -> tuple[Review, dict[str, str]] | EditForm | Response:
    """Returns the version and what was typed for its fields, or else a form for them, or else what to say."""
    version, text = (None, "") if turn.command.plain else split_version(turn.command.rest)
    meant = review_meant(tx, turn, version)
    if isinstance(meant, Response):
        return meant
    words, review = turn.words, meant[0]
    if objection := objection_to(context, tx, turn, review):
        return objection
    if not review.editable:
        return Response(wording.not_editable(words, review), review.run_id)
    if not text:
        return EditForm.load(tx, context, turn, new_form(turn, "edit", review.id, {}))
    content = json.loads(reviews.content(tx, review.id))
    try:
        return review, _values(text, review, _names(tx, turn, review, content))
    except BadArguments as error:
        return Response(wording.not_edited(words, review, [error.worded(words)]), review.run_id)


def _names(tx: Tx, turn: Turn, review: Review, content: dict[str, object]) -> dict[str, str]:
    """Returns the field that each name stands for. An input stands for the one field that shows its value."""
    names: dict[str, str] = {}
    asked = content | (review.edit.was if review.edit else {})
    for name, value in json.loads(runs.data(tx, review.run_id).input).items():
        showing = [field for field, kind in review.editable.items() if are_equal(kind, asked[field], value)]
        if len(showing) == 1 and not (name in content or turn.words.name(name) in content):
            names |= {name: showing[0], turn.words.name(name): showing[0]}
    return names | {field: field for field in review.editable}


def _values(text: str, review: Review, names: Mapping[str, str]) -> dict[str, str]:
    """Reads `name=value` pairs or, for one field, the looser `name to value`, `name: value` and the value alone."""
    as_words = {re.sub(r"\W", "_", name): field for name, field in names.items()}
    paired = text
    for name in names:  # a field may be called "order total", which is no word
        paired = re.sub(rf"(?i)(?<!\S){re.escape(name)}(?=\s*[=＝])", re.sub(r"\W", "_", name), paired)
    try:
        pairs = parse_arguments(paired, as_words)
    except BadArguments as error:
        if error.kind != "stray" or not (one := _one_value(text, review, names)):
            raise
        return one
    values = {as_words.get(name, name): value for name, value in pairs.items()}
    if len(values) < len(pairs):
        raise BadArguments("twice", next(iter(values)))
    return values


def _one_value(text: str, review: Review, names: Mapping[str, str]) -> dict[str, str] | None:
    if fold(text).count("=") > 1:
        return None
    for name in sorted(names, key=len, reverse=True):
        if name_among([name], text[: len(name)]) and (gap := _BEFORE_A_VALUE.match(text, len(name))):
            is_talk = review.editable[names[name]].kind == "str" and not gap[0].strip()
            return None if is_talk and not _is_quoted(text[gap.end() :]) else {names[name]: _value(text[gap.end() :])}
    if len(review.editable) > 1 or "=" in fold(text):
        return None
    [(field, kind)] = review.editable.items()
    # "edit R1 it is too long" must not become the text itself.
    return {field: _value(text)} if kind.kind != "str" or _is_quoted(text) else None


def _value(text: str) -> str:
    return plain_value(text.strip().removesuffix("。"))


def _is_quoted(text: str) -> bool:
    return unquoted(text) != text.strip()


def _parse_ambiguous(line: CommandLine) -> Command | None:
    """In some languages one word both edits and asks for changes. It edits where it sets a field that is editable."""
    if not (match := _ALSO_ASKS_FOR_CHANGES.fullmatch(line.text)):
        return None
    command = Command("edit", *split_leading_run(match[1]), language=line.language)
    return replace(command, otherwise=replace(command, verb="changes"))


def _sets_a_field(_: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    version, text = split_version(command.rest)
    run_ids = [command.run] if command.run else [run.id for run in nearby(tx, viewer, thread)]
    found = (
        [reviews.find(tx, version)]
        if version
        else [each for run in run_ids for each in reviews.open_in(tx, run, MOST_OPEN)]
    )
    return any(each and each.editable for each in found) and len(fold(text).partition("=")[0].split()) == 1


COMMANDS = (
    CommandSpec(
        "edit",
        _edit,
        parse=partial(parse_control, fits=lambda text: "=" in fold(text) or split_version(text)[0]),
        parse_sentence=_parse_ambiguous,
        applies=_sets_a_field,
        button=VERSION,
        only_opens_a_form=lambda turn: isinstance(turn.incoming, Press),
        usage="usage.edit",
    ),
)
