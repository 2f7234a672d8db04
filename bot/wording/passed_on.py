"""The messages that pass between a held run's requester and its operators, and what becomes of each."""

from collections.abc import Sequence
from dataclasses import replace

from handrail.adapters.messages import Button, Card, Text
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import attached, note
from handrail.runtime.ids import run_name
from handrail.runtime.roles import is_a_person
from handrail.runtime.values.files import files_in
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord

QUOTED = 300


def requester(words: Words, run: RunRecord) -> str:
    """Anyone can take any name, so a guest is marked as one, with their id."""
    return (
        words("passed_on.guest", who=words.account(run.requester)) if run.guest_origin else words.person(run.requester)
    )


def reader(words: Words, run: RunRecord) -> str:
    """Names whoever a reply goes to."""
    if run.guest_origin:
        return words("passed_on.the_guest")
    return words.person(run.requester) if is_a_person(run.requester) else words("passed_on.its_chat")


def reply_button(words: Words, run: RunRecord) -> tuple[Button, ...]:
    """In a member's thread the owner simply writes."""
    return (words.command_button("reply", run_name(run.id)),) if run.guest_origin else ()


def for_guest(words: Words, reply: Event) -> Card:
    """It says that a person wrote it, but not who."""
    text, title = reply.detail["text"], words("passed_on.to_guest", run=run_name(reply.run_id))
    return _with_files(Card(title, (Text(text),) if text else ()), reply)


def for_operators(words: Words, run: RunRecord, message: Event) -> Card:
    key = "passed_on.from_guest" if run.guest_origin else "takeover.to_operators"
    who = words.account(message.actor) if run.guest_origin else words.person(message.actor)
    said = words(key, run=run_name(run.id), who=who, text=_text_or_names(words, message))
    when = words("passed_on.before", ago=words.ago(message.at)) * (message.kind is EventKind.TOLD)
    return _with_files(note(said, when, buttons=reply_button(words, run)), message)


def from_operator(words: Words, message: Event) -> Card:
    values = {"run": run_name(message.run_id), "who": words.person(message.actor)}
    return _with_files(note(words("takeover.to_requester", text=_text_or_names(words, message), **values)), message)


def sending(words: Words, run: RunRecord, reply: Event, *, is_shown: bool) -> tuple[Card, ...]:
    """The report quotes a short reply. Any other goes before it whole, unless it `is_shown` in that chat already."""
    is_quoted = len(reply.detail["text"]) <= QUOTED and not reply.detail.get("files")
    whole = () if is_shown or is_quoted else (from_operator(words, reply),)
    return tuple(replace(card, silent=True) for card in (*whole, report(words, run, reply, [])))


def report(words: Words, run: RunRecord, reply: Event, outcomes: Sequence[Event]) -> Card:
    """Words how far a reply has got. The latest outcome counts, but each part that was refused is named."""
    values = {"run": run_name(run.id), "who": reader(words, run)}
    if not outcomes or outcomes[-1].kind is EventKind.DELIVERED:
        key = "sending" if not outcomes else "delivered" if len(outcomes) == 1 else "delivered_late"
        return note(words(f"passed_on.{key}", **values), _quotation(words, reply))
    failures = [each for each in outcomes if each.detail.get("cause") == "refused"] or outcomes[-1:]
    return _failure(words, run, reply, failures)


def outcome(words: Words, run: RunRecord, message: Event, news: Event) -> Card:
    """Words a failure, or the delivery of a message that had failed."""
    if news.kind is EventKind.UNDELIVERED:
        return _failure(words, run, message, [news])
    line = words("passed_on.delivered_late", run=run_name(run.id), who=reader(words, run))
    return note(line, _quotation(words, message))


def cause(words: Words, failure: Event) -> str:
    file = failure.detail.get("file")
    return words("undelivered.file", file=clip(file, 60)) if file else words(f"undelivered.{failure.detail['cause']}")


def not_passed_on(words: Words, run: RunRecord, writer: str) -> str:
    """Tells an operator why what they wrote in a takeover's thread stays there."""
    takeover, values = run.open_takeover, {"run": run_name(run.id), "who": reader(words, run)}
    if not takeover:
        return words("aside.over", **values)
    if run.guest_origin:
        return words("aside.guest")
    if not takeover.owner:
        return words("aside.unclaimed", **values)
    key = "aside.names_someone" if takeover.owner == writer else "aside.not_the_owner"
    return words(key, owner=words.person(takeover.owner), **values)


def who_reads_notes(words: Words, run: RunRecord) -> str:
    if run.guest_origin:
        return words("passed_on.note_for_staff")
    if is_a_person(run.requester):
        return words("passed_on.note_for_requester", who=words.person(run.requester))
    return words("passed_on.note_for_all")


def _failure(words: Words, run: RunRecord, message: Event, failures: Sequence[Event]) -> Card:
    is_in_part = all(each.detail.get("file") for each in failures)
    key = "passed_on.undelivered_file" if is_in_part else "passed_on.undelivered"
    advice = words(f"undelivered.after_{failures[-1].detail['cause']}")
    why = words.sentences(*(cause(words, each) for each in failures[:10]), advice)
    return note(words(key, run=run_name(run.id), who=reader(words, run)), _quotation(words, message), why)


def _quotation(words: Words, message: Event) -> str:
    text, who = clip(message.detail["text"], QUOTED), words.person(message.actor)
    said = " ".join(filter(None, [text and words("passed_on.quoted", text=text), file_names(words, message)]))
    return words("passed_on.quotation", who=who, said=said)


def file_names(words: Words, message: Event) -> str:
    names = [file.name for file in files_in(message.detail.get("files"))]
    return f"📎 {words.names(names[:10], len(names))}" if names else ""


def _text_or_names(words: Words, message: Event) -> str:
    """Each file is a message of its own, which must not be taken for part of whatever is posted next to it."""
    return "\n".join(filter(None, [message.detail["text"], file_names(words, message)]))


def _with_files(card: Card, message: Event) -> Card:
    return replace(card, files=attached(files_in(message.detail.get("files"))))
