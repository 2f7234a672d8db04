"""Decides whether a typed message is for its writer's open form, and reads the values in it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from handrail.adapters.messages import Message, Press
from handrail.bot.conversation.arguments import BadArguments, parse_arguments, plain_value
from handrail.bot.conversation.attachments import uploads_of
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.text import PUNCTUATION, UNSPACED, fold, unquoted
from handrail.bot.conversation.turn import Thread, Turn, is_said_to_someone
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.forms import FormField
from handrail.runtime.values.shapes import Shape
from handrail.runtime.values.typed import matching_choice
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.tables import forms, open_cards, reviews
from handrail.storage.transaction import Tx

STILL_ON_SCREEN = 600
"""For this many seconds, "cancel" and "yes" are about the form that was last shown."""

_DECLINES = pattern(r"{declines_an_offer}\W*")
_ACCEPTS = pattern(r"{accepts_an_offer}\W*")
_STARTS = pattern(r"{starts_an_offer}[\s.!。]*")
_CHANGES = pattern(r"{changes_an_offer}\W*")
_SMALL_TALK = pattern(r"({thanks}|{puzzled})\W*|\?+", re.DOTALL)
_DAYS = {pattern("{yesterday}"): -1, pattern("{today}"): 0, pattern("{tomorrow}"): 1}


def form_meant(tx: Tx, incoming: Message | Press, thread: Thread | None = None) -> FormRecord | None:
    """Return the sender's form whose card, review or thread the message is under, or else their latest here."""
    theirs = forms.of_person(tx, incoming.place.chat, incoming.sender)
    if len(theirs) < 2 or not isinstance(incoming, Message):
        return next(iter(theirs), None)
    review = reviews.asked_by(tx, thread.question_id) if thread and thread.question_id else None
    return max(
        theirs,
        key=lambda each: (
            is_a_reply_to(tx, incoming, each),
            bool(review and review.id == each.subject),
            incoming.place.thread == each.thread != "",
        ),
    )


def is_a_reply_to(tx: Tx, message: Message, record: FormRecord) -> bool:
    """Whether it replies to the form's own card, or is in a thread that hangs from that card."""
    return any(card.ref == message.reply_to for card in open_cards.without_a_run(tx, record.id))


def is_in_its_thread(tx: Tx, message: Message, record: FormRecord) -> bool:
    return message.place.thread == record.thread != "" or is_a_reply_to(tx, message, record)


def is_where_it_was_asked(tx: Tx, turn: Turn, record: FormRecord, run_id: int | None, question_id: int | None) -> bool:
    """A message in another run's thread is about that run, and one that is not to the bot must be in the form's."""
    incoming, thread = turn.incoming, turn.thread
    if not isinstance(incoming, Message) or record.state is FormState.IN_DIALOG:
        return False
    is_there = is_in_its_thread(tx, incoming, record) or run_id in [run.id for run in thread.runs]
    # A value for a task may name someone. It is shown before anything starts, whereas a reason decides at once.
    is_for_others = incoming.for_others and (run_id is not None or is_said_to_someone(incoming))
    is_for_the_bot = incoming.addressed or (is_there and not is_for_others)
    return is_for_the_bot and thread.question_id in (None, question_id) and (is_there or not thread.runs)


def verb_of(turn: Turn, record: FormRecord, fields: Mapping[str, FormField]) -> str | None:
    """Return what the message does to the form: `fill`, `discard`, `start`, `change` or `agree`."""
    assert isinstance(turn.incoming, Message), "a press names its own verb"
    text, field = turn.incoming.own_words.strip(), fields.get(record.asking)
    typed = fold(text)
    if uploads_of(turn):
        return "fill" if field and field.shape.is_attached else None
    if field and (matching_choice(field.shape, plain_value(text)) or day_named(turn.words, field.shape, text)):
        return "fill"
    if is_on_screen(turn, record):
        if _DECLINES.fullmatch(typed):
            return "discard"
        if record.state is FormState.CONFIRMING and _STARTS.fullmatch(typed):
            return "start"
        if record.state is FormState.CONFIRMING and _CHANGES.fullmatch(typed):
            return "change"
        if record.state is FormState.CONFIRMING and _ACCEPTS.fullmatch(typed):
            return "agree"
        if record.state is FormState.CHANGING and field_named(fields, text)[0]:
            return "fill"
    is_talk = is_a_command(turn.command) or not text or _SMALL_TALK.fullmatch(typed)
    return "fill" if named_values(fields, text) or (field and (is_in_quotes(turn) or not is_talk)) else None


def is_on_screen(turn: Turn, record: FormRecord) -> bool:
    """Whether the form is recent, and its owner has not spoken of a run since."""
    has_moved_on = any(each.person == record.person and each.at > record.at for each in turn.conversation.topics)
    return turn.received_at - record.at < STILL_ON_SCREEN and not has_moved_on


def is_a_command(command: Command) -> bool:
    """A value can be any words, so only a clear command or a question about runs is kept from the form."""
    command = command.otherwise or command
    inquiry = command.inquiry
    if not (command.plain and inquiry):  # A sure control is not read any further.
        return True
    is_about_runs = bool(inquiry.kinds) or command.verb != Intent.OTHER
    return inquiry.is_for_the_bot or (inquiry.is_question and is_about_runs)


def as_command(turn: Turn, record: FormRecord, verb: str) -> Command:
    """A value such as a name says nothing of its writer's language, so the form keeps its own."""
    inquiry = (turn.command.otherwise or turn.command).inquiry
    return Command(verb, rest=record.id, language=record.language, inquiry=inquiry)


def named_values(fields: Mapping[str, FormField], text: str) -> dict[str, str]:
    """Return the values of a message that is nothing but `name=value` pairs for these fields."""
    with suppress(BadArguments):
        if (values := parse_arguments(text, fields)).keys() <= fields.keys():
            return values
    return {}


def field_named(fields: Mapping[str, FormField], text: str) -> tuple[FormField | None, str]:
    """Return the field whose name or label the text begins with, and the value that follows, if there is one."""
    names = {fold(name): field for field in fields.values() for name in (field.name, field.label)}
    for name in sorted(names, key=len, reverse=True):
        rest = text[len(name) :]
        is_a_word = UNSPACED.match(name[-1]) or not (rest[:1].isalnum() and rest[:1].isascii())
        if fold(text[: len(name)]) == name and is_a_word:
            return names[name], plain_value(rest.lstrip(" :：=＝")) if rest.strip(PUNCTUATION) else ""
    return None, ""


def day_named(words: Words, shape: Shape, text: str) -> str:
    """Return the date that a word such as "tomorrow" means, where a date is wanted."""
    today, typed = datetime.fromtimestamp(words.now, ZoneInfo(words.zone)).date(), fold(text).strip(PUNCTUATION)
    days = (today + timedelta(days) for word, days in _DAYS.items() if word.fullmatch(typed))
    return next(map(str, days), "") if shape.kind == "date" else ""


def is_in_quotes(turn: Turn) -> bool:
    return isinstance(turn.incoming, Message) and unquoted(turn.incoming.text) != turn.incoming.text.strip()


def value_for(turn: Turn, field: FormField) -> str:
    """Quoted lines are kept only in text, where a pasted quotation may be the point."""
    assert isinstance(turn.incoming, Message), "a press has no text"
    text = turn.incoming.text if field.shape.kind == "text" else turn.incoming.own_words
    return day_named(turn.words, field.shape, text) or plain_value(text)
