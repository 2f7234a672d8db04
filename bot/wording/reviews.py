"""A review: its content, who may decide it, and what became of it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from handrail.adapters.messages import Card
from handrail.bot.access.awaited import deciders, one_each, other_than
from handrail.bot.access.people import is_local
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.content import changes, content_text, edited_fields
from handrail.bot.wording.errors import in_own_words
from handrail.bot.wording.layout import attached, note, paragraphs, task_text
from handrail.bot.wording.marks import joined
from handrail.bot.wording.mentions import mentioning
from handrail.bot.wording.names import call_name, for_run, review_name, with_versions
from handrail.runtime.controls.edits import shapes_of
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER, is_a_person
from handrail.runtime.status import Summary
from handrail.runtime.values.files import files_in
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import events, reviews
from handrail.storage.transaction import Tx

LONGEST_BESIDE_BUTTONS = 400
"""Longer content is a message of its own, so that the one that is edited fits even if every character is escaped."""
NAMED = 5

_ICONS = {ReviewState.OPEN: "📝", ReviewState.APPROVED: "👍", ReviewState.CHANGES: "✏️"}


def cards(tx: Tx, words: Words, run: RunRecord, review: Review, mentioned: Sequence[str] = ()) -> tuple[Card, ...]:
    """Returns the whole content, and only then the buttons. The last card is the one that is kept up to date."""
    name, content = run_name(run.id), json.loads(reviews.content(tx, review.id))
    text, files = task_text(words, content_text(words, content), f"{name}-review-{review.id}.txt")
    body = (*paragraphs(difference(tx, words, review, content)), *text)
    files += attached(file for file in files_in(content) if file.size)  # the platforms refuse an empty one
    heading, first_asked = _heading(tx, words, run, review)
    title = words("review.title", icon=_ICONS.get(review.state, "🚫"), run=name, goal=heading)
    if review.state is ReviewState.OPEN:
        opening = _asking(words, run, review, mentioned)
        terms = paragraphs([first_asked, *_terms(words, review)]) + words.link_to(name)
        verbs = ["approve", "reject", "changes", *["edit"] * bool(review.editable)]
        buttons = tuple(words.button(words(f"button.{verb}"), verb, review.id) for verb in verbs)
    else:
        opening, terms, buttons = outcome(for_run(words, run), review), paragraphs(first_asked), ()
    if not files and sum(len(paragraph.text) for paragraph in body) <= LONGEST_BESIDE_BUTTONS:
        return (Card(title, (*paragraphs(opening), *body, *terms), buttons),)
    above = paragraphs([opening, words("review.above" if files else "review.above_text")])
    return Card(words("review.content", run=name), body, files=files), Card(title, above + terms, buttons)


def outcome(words: Words, review: Review) -> str:
    who = words.people([review.refused_by] if review.refused_by else review.approvers)
    line = words(f"review.{review.state}", name=clip(review.name, 60), who=who, **name_of(words, review))
    comment = review.comment if words.detailed else clip(review.comment, 200)
    return words("review.with_comment", line=line, comment=comment) if comment else line


def name_of(words: Words, review: Review) -> dict[str, str]:
    """The review of an agent's tool goes by the tool's name alone."""
    return review_name(replace(words, about_an_agent=True) if review.for_tool else words, review.name)


def awaited(words: Words, review: Review, run: Summary | RunRecord, *, named: bool = False) -> list[str]:
    """Says who must still decide the review. If too few people have the role, it says so and gives the fix."""
    requester = run.requester
    name = name_of(for_run(words, run), review) if named else {"what": "", "of": ""}
    if review.roles == [REQUESTER]:
        return [words("review.by_requester", who=words.person(requester), **name)]
    needed = review.quorum - len(review.approvers)
    counted_out = [*review.barred, *review.approvers]
    able = one_each(words.listed, deciders(words.listed, review, requester)) if words.listed else []
    roles, to_grant = role_names(words, review.roles), review.roles[-1]
    # Whoever plays the role at a terminal is on no list.
    if is_local(words.reader) and is_readers(words, review) and words.reader not in [*able, *counted_out]:
        able = [words.reader, *able]
    if able == [words.reader] and needed == 1:
        who = words("who.you")
    elif able:
        names = (words.people if needed > 1 else words.any_of)(able[:NAMED], len(able))
        who = words("review.role", role=roles, names=names)
    else:
        who = words("who.people_in" if needed > 1 else "review.anyone", role=roles)
    lines = [
        words("review.needs" if needed > 1 else "review.needs_someone", count=needed, who=who, **name),
        words("review.approved_so_far", who=words.people(review.approvers)) if review.approvers else "",
    ]
    if len(able) < needed and is_local(words.reader):
        lines.append(words("review.switch_role", role=to_grant))
    elif len(able) < needed:
        lines.append(words("review.too_few" if able else "review.nobody", role=to_grant))
    return lines


def asked_of(words: Words, roles: Sequence[str], requester: str, but: Sequence[str] = ()) -> str:
    """Names the people in these roles, any one of whom may act."""
    if list(roles) == [REQUESTER]:
        return words.person(requester)
    accounts = [account for role in roles for account in words.holders(role)]
    able = one_each(words.listed, other_than(words.listed, accounts, *but)) if words.listed else []
    if not able:
        return words("review.anyone", role=role_names(words, roles))
    return words("review.role", role=role_names(words, roles), names=words.any_of(able[:NAMED], len(able)))


def role_names(words: Words, roles: Sequence[str]) -> str:
    """Words the role that is awaited or, once a review has escalated, both of them."""
    first, *second = map(words.role, roles)
    return words("either", names=first, last=second[0]) if second else first


def is_readers(words: Words, review: Review) -> bool:
    """Whether the reader holds a role that the review is put to."""
    return any(map(words.reader_holds, review.roles))


def edit_usage(words: Words, review: Review, field: str = "") -> str:
    """Shows how to edit that field, or else the first. A blank stands in ‹›, so that it is no word to type."""
    name = field if field in review.editable else next(iter(review.editable))
    shape = shapes_of(review)[name]
    blank = "|".join(map(str, shape.choices)) if shape.kind == "choice" else words(f"blank.{shape.kind}")
    return words("edit.how", run=run_name(review.run_id), pair=f"{name}={blank}")


def waiting_note(words: Words, run: RunRecord, review: Review) -> Card:
    """Words a note for the run's own chat, for when the review's card has gone elsewhere."""
    name, edit, waiting = run_name(run.id), review.edit, awaited(words, review, run, named=True)
    if not (edit and (edited := _edited(review))):
        return note(words("review.sent", run=name), *waiting)
    return note(words("edit.sent", run=name, who=words.person(edit.by), changes=edited_fields(words, edited)), *waiting)


def edit_line(words: Words, review: Review) -> str:
    """Says what has been changed in the review, for wherever the run's title or its inputs would otherwise mislead."""
    if not (review.edit and (edited := _edited(review))):
        return ""
    return words("edit.in_review", who=words.person(review.edit.by), changes=edited_fields(words, edited))


def reminder(tx: Tx, words: Words, run: RunRecord, review: Review) -> Card:
    heading, first_asked = _heading(tx, words, run, review)
    title = words("review.reminder", run=run_name(run.id), goal=heading, ago=words.ago(review.asked_at))
    lines = [*awaited(words, review, run, named=True), first_asked, _expiry(words, review)]
    return note(title, *lines, buttons=(words.button(words("button.review"), "review", review.id),))


def expired_at_rest(words: Words, run: RunRecord) -> Card:
    name = run_name(run.id)
    return note(words("review.expired_at_rest", run=name), buttons=(words.command_button("rewind", name),))


def decided(words: Words, event: Event) -> Card:
    """Words a reviewer's decision. The comment is not cut, since the requester must act on it."""
    detail, values = event.detail, {"run": run_name(event.run_id), **review_name(words, event.name)}
    line = words(f"decided.{event.kind}", who=words.person(event.actor), **values)
    quorum = detail.get("quorum", 1)
    count = words("decided.count", count=detail["count"], quorum=quorum) if quorum > 1 else ""
    return Card(body=paragraphs(words.sentences(line, count), detail.get("comment", "")))


def _edited(review: Review) -> dict[str, list[Any]]:
    """Returns each field that reviewers have changed, with the task's value and theirs."""
    edit = review.edit
    return {field: [edit.was[field], now] for field, now in edit.values.items() if field in edit.was} if edit else {}


def _heading(tx: Tx, words: Words, run: RunRecord, review: Review) -> tuple[str, str]:
    """Returns what heads a review's card, and a line with the run's title if that is something else.

    The title may give a value that has since been edited. Until the task renames the run, the new values stand there.
    """
    edited, since = _edited(review), 0 if review.edit and review.edit.is_kept else review.question_id
    if not edited or events.first_after(tx, run.id, EventKind.RETITLED, since):
        return clip(run.goal, 80), ""
    values = (words("edit.now", name=name, now=clip(content_text(words, now), 40)) for name, (_, now) in edited.items())
    heading = words("edit.heading", values=words("separator").join(values))
    return clip(heading, 120), words("edit.first_asked", goal=clip(run.goal, 80))


def _asking(words: Words, run: RunRecord, review: Review, mentioned: Sequence[str]) -> str:
    is_anothers = is_a_person(run.requester) and run.requester not in (words.reader, *mentioned)
    if not is_anothers or review.roles == [REQUESTER]:
        call = mentioning(words, mentioned, "mention.own_approval") if mentioned else ""
        return joined("\n", [call, *awaited(words, review, run, named=True)])
    values = {"who": words.person(run.requester), **name_of(for_run(words, run), review)}
    asks = mentioning(words, mentioned, "mention.approval", **values) if mentioned else words("review.asks", **values)
    return joined("\n", [asks, *awaited(words, review, run)])


def _terms(words: Words, review: Review) -> list[str]:
    pins = [words("review.quoted", name=call_name(words, pin.name)) for pin in review.pins]
    either = words("either", names=pins[0], last=pins[1]) if len(pins) == 2 else words.names(pins[:2], len(pins))
    return [
        words("review.void_if_changed", names=either) if pins else "",
        _escalation(words, review),
        _expiry(words, review),
        "" if words.has_buttons else words("review.how", id=review.id),
        edit_usage(words, review) if review.editable and not words.has_buttons else "",
    ]


def _escalation(words: Words, review: Review) -> str:
    if review.escalate_at is None:
        return ""
    people, role = words.listed, review.escalate_to
    if people and not is_local(words.reader) and not people.able_to_approve(role, review.barred):
        return words("review.escalates_to_nobody", role=role)
    if review.escalated:
        return ""
    return words("review.escalates", role=role, duration=words.duration(review.escalate_at - words.now))


def _expiry(words: Words, review: Review) -> str:
    if not review.expires_at:
        return ""
    return words("question.expires", duration=words.duration(review.expires_at - words.now))


def difference(tx: Tx, words: Words, review: Review, content: Any) -> list[str]:
    """Says how a version differs from the one before it, and who made it so."""
    edit, last = review.edit, reviews.get(tx, review.previous) if review.previous else None
    lines = changes(words, json.loads(reviews.content(tx, last.id)), content) if last else []
    if edit and edit.refused:
        return [words("edit.undone", complaint=in_own_words(words, edit.refused)), *lines]
    if edit and not edit.is_kept:
        is_asking = review.state is ReviewState.OPEN and not words.detailed
        return [words("edit.afresh_by" if is_asking else "edit.made", who=words.person(edit.by)), *lines]
    if last:
        were = {pin.name: pin.version for pin in last.pins}
        moved = (pin for pin in review.pins if were.get(pin.name, pin.version) != pin.version)
        lines += [
            words("review.pin_moved", name=with_versions(words, pin.name, were[pin.name], pin.version)) for pin in moved
        ]
        asked_for = [outcome(words, last)] if last.comment else []
        lines = [*asked_for, words("review.changed" if lines else "review.unchanged"), *lines]
    if edit:
        lines += [words("edit.kept", who=words.person(edit.by)), *changes(words, content | edit.was, content)]
    return lines
