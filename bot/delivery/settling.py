"""Takes the buttons off a posted card once they have lost their use, and makes it say what became of it.

When a message is posted, its buttons show what it acts on, and it gets a row in `open_cards`. The first later event
that settles those buttons queues its edit. Only a button that records no event needs its handler to ask for that, with
`Response.settles`. A copy of a review, a question or a takeover needs no row, since it is found by its event and worded
afresh at every change.
"""

import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from handrail.adapters.messages import TERMINAL, Button, Card, Place, Press
from handrail.adapters.registry import normalise_id
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.former_members import is_read_by_a_guest
from handrail.bot.delivery.payloads import pack, unpack
from handrail.bot.wording import settled as wording
from handrail.bot.wording.access import account_in_a_button
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note
from handrail.runtime.ids import run_name, run_number
from handrail.storage.records.chats import OpenCard, OutboxItem, Outgoing, Purpose
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.tables import events, forms, open_cards, outbox, reviews, runs
from handrail.storage.tables.access import Change
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

MOST_OPEN = 20
"""Of a run's later cards in one chat, only this many are settled, so that their edits cannot hold up all others."""

_ENDED = {EventKind.COMPLETED, EventKind.CLOSED}
_STOPPED = {EventKind.STOP_ASKED, EventKind.STOPPED, EventKind.TAKEOVER_ASKED, *_ENDED}
_DECIDED = {EventKind.APPROVED, EventKind.REJECTED, EventKind.CHANGES_REQUESTED, EventKind.REVIEW_ENDED}
_ANSWERED = {EventKind.ANSWERED, EventKind.EXPIRED, EventKind.WITHDRAWN}
_MOVED_ON = _STOPPED | {
    EventKind.RESUMED,
    EventKind.REWOUND,
    EventKind.UNDO_BEGUN,
    EventKind.RESOLVED,
    EventKind.BLOCKED,
    EventKind.FAILED,
    EventKind.RUN_AGAIN,
    EventKind.HEARD_AGAIN,
    EventKind.CLAIMED,
    EventKind.RELEASED,
    EventKind.HANDED_BACK,
    EventKind.REST_RELEASED,
}
_OF_A_REVIEW = ("approve", "reject", "changes", "edit", "review")
_SETTLED_BY = {
    **dict.fromkeys(("resume", "recheck", "rewind", "resolve", "undo", "close", "handback", "release"), _MOVED_ON),
    **dict.fromkeys(_OF_A_REVIEW, _DECIDED),
    "budget": {EventKind.BUDGET_RAISED, *_MOVED_ON},
    "fork": {EventKind.FORKED, *_MOVED_ON},
    "choose": _ANSWERED,
    "stop": _STOPPED,
    "force": {EventKind.STOP_FORCED, EventKind.STOPPED, EventKind.HELD, *_ENDED},
    "takeover": {EventKind.TAKEOVER_ASKED, *_ENDED},
    "claim": {EventKind.CLAIMED, EventKind.TAKEOVER_ASKED, *_ENDED},
    "remind": _MOVED_ON | _DECIDED | _ANSWERED,
}
"""For the verb of each button that acts on a run, the events that take away its use."""
_SETTLING = frozenset[EventKind]().union(*_SETTLED_BY.values())
_INCIDENTAL = ("stop", "review", "remind")
"""Any answer about a run that is under way offers these. Editing all such answers would use up the platform's rate."""
_GRANT = "grant"
_CANCEL_FORM = "discard"
"""Every card of a form has this button."""
_RUN = re.compile("R[0-9]+")


class _Command(NamedTuple):
    """What a button sends."""

    verb: str
    arguments: list[str]
    run_id: int | None


def note_posted(tx: Tx, audiences: Audiences, item: OutboxItem, ref: str, card: Card, now: float) -> None:
    """Keeps track of a message that has just been posted, and settles it if that fell due while it was queued."""
    if Place(item.chat).platform == TERMINAL:  # What has been printed cannot be changed.
        return
    form_id = next((it.arguments[0] for it in map(partial(_read, tx), card.buttons) if it.verb == _CANCEL_FORM), "")
    if form_id:
        after_form(tx, form_id, "continued", now)
    # What became of a run is not for a guest to read, so their buttons stay, and a late press gets a plain answer.
    of_runs = {} if item.to_guest else dict(_subjects(tx, card))
    for subject, run_id in (of_runs | ({form_id: None} if form_id else {})).items():
        posted = OpenCard(
            chat=item.chat,
            ref=ref,
            subject=subject,
            run_id=run_id,
            thread=item.thread,
            after_event=item.after_event or 0,
            language=item.language,
            payload=pack(card),
            at=now,
        )
        open_cards.add(tx, posted)
        if run_id:
            # The first is most likely the run's own notice, and the rest are answers about it.
            for older in open_cards.in_chat(tx, posted)[1:-MOST_OPEN]:
                open_cards.remove(tx, older.chat, older.ref)
            for event in events.of_kinds_after(tx, run_id, _SETTLING, posted.after_event):
                after_event(tx, audiences, event, now)
        elif subject == form_id:
            if not forms.find(tx, form_id):
                after_form(tx, form_id, "closed", now)
        elif audiences.people.as_of(tx).given_to(account := normalise_id(subject.replace(".", ":", 1))):
            words = audiences.words_without_a_run(posted.language, now)
            _settle(tx, posted, wording.let_in_meanwhile(words, account), words)


def after_event(tx: Tx, audiences: Audiences, event: Event, now: float) -> None:
    if event.kind not in _SETTLING:
        return
    run_id = run_number(event.detail["parent"]) if event.kind is EventKind.FORKED else event.run_id
    for posted in open_cards.of_run(tx, run_id):
        if posted.after_event < event.id and _is_settled_by(tx, posted, event):
            run = runs.get(tx, run_id)
            if is_read_by_a_guest(tx, audiences, posted.chat, run):
                open_cards.remove(tx, posted.chat, posted.ref)
                continue
            words = replace(audiences.words(run, Place(posted.chat), now), language=posted.language)
            try:
                line = wording.by_event(words, event)
            except (ValueError, LookupError, TypeError, ArithmeticError):  # one odd record must not silence every run
                log.exception("Cannot word event %d of R%d", event.id, event.run_id)
                line = words("notice.unworded", run=posted.subject)
            _settle(tx, posted, line, words)


def after_grant(tx: Tx, audiences: Audiences, change: Change) -> None:
    """Settles every copy of the person's request for access."""
    for posted in open_cards.without_a_run(tx, account_in_a_button(change.subject)):
        words = audiences.words_without_a_run(posted.language, change.at)
        if not is_read_by_a_guest(tx, audiences, posted.chat):
            _settle(tx, posted, wording.by_grant(words, change), words)


def after_form(tx: Tx, form_id: str, outcome: str, now: float, **values: str) -> None:
    """Settles the cards of a form. `outcome` is a key under `[settled_form]` in the messages."""
    for posted in open_cards.without_a_run(tx, form_id):
        words = Words(posted.language, now)
        _settle(tx, posted, words(f"settled_form.{outcome}", **values), words)


def after_press(tx: Tx, press: Press, chats: Collection[str], line: str, words: Words) -> None:
    """Settles a card whose button has done its work without an event. If the card has no row, only `line` remains."""
    if posted := open_cards.find(tx, chats, press.ref):
        _settle(tx, posted, line, words)
    else:
        _queue_edit(tx, press.place, press.ref, note(line), words)


def _read(tx: Tx, button: Button) -> _Command:
    _, verb, *arguments = [*button.data.split(), ""]
    if _RUN.fullmatch(arguments[0] if arguments else ""):
        # A button that reviews a run, and not a version, only shows what is open by then.
        return _Command("" if verb in _OF_A_REVIEW else verb, arguments, run_number(arguments[0]))
    review = reviews.find(tx, arguments[0]) if verb in _OF_A_REVIEW else None
    return _Command(verb, arguments, review.run_id if review else None)


def _subjects(tx: Tx, card: Card) -> Iterator[tuple[str, int | None]]:
    """Yields each run or account that the card's buttons act on, with the run's id."""
    commands = [_read(tx, button) for button in card.buttons]
    is_an_answer = any(command.verb not in _SETTLED_BY for command in commands)
    for verb, arguments, run_id in commands:
        if verb == _GRANT:
            yield arguments[0], None
        elif verb in _SETTLED_BY and run_id and not (is_an_answer and verb in _INCIDENTAL) and runs.find(tx, run_id):
            yield run_name(run_id), run_id


def _is_settled_by(tx: Tx, posted: OpenCard, event: Event) -> bool:
    """The first button that acts on the run decides, since that is what the card asks for."""
    commands = (_read(tx, button) for button in unpack(posted.payload)[0].buttons)
    first = next((each for each in commands if each.run_id == posted.run_id and each.verb in _SETTLED_BY), None)
    if not first or event.kind not in _SETTLED_BY[first.verb]:
        return False
    if first.verb in _OF_A_REVIEW:
        version = first.arguments[0]
        return event.detail["review"] == version and reviews.get(tx, version).state is not ReviewState.OPEN
    return first.verb != "choose" or str(event.detail["question_id"]) == first.arguments[1]


def _settle(tx: Tx, posted: OpenCard, line: str, words: Words) -> None:
    [card] = unpack(posted.payload)
    others = (button for button in card.buttons if _read(tx, button).run_id != posted.run_id)
    settled = wording.card(card, line, tuple(others) if posted.run_id else ())
    if settled.buttons:
        open_cards.settle(tx, posted, pack(settled))
    else:
        open_cards.remove(tx, posted.chat, posted.ref)
    _queue_edit(tx, Place(posted.chat, posted.thread), posted.ref, settled, words)


def _queue_edit(tx: Tx, place: Place, ref: str, card: Card, words: Words) -> None:
    edit = Outgoing(
        chat=place.chat,
        thread=place.thread,
        ref=ref,
        purpose=Purpose.EDIT,
        language=words.language,
        payload=pack(card),
        created_at=words.now,
    )
    outbox.add(tx, edit)
