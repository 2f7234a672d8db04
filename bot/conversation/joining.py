"""Joins the messages that a platform made of one send: a long text, an album, or forwards with their comment.

Each part is stored as it arrives, so a crash between two loses nothing, and they are joined when their turn comes.
Only a message that may have a next part waits for it, and other people's messages go ahead meanwhile. A message's
`_Trace` outlasts its words, so that a part which comes after the wait is still not taken for a message of its own.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from handrail.adapters.messages import Message, Part, Press, Submission
from handrail.bot.conversation.limits import MAX_MESSAGE_CHARACTERS
from handrail.storage.records.chats import InboxItem
from handrail.storage.tables import inbox
from handrail.storage.transaction import Tx

TEXT_WAIT = 2.0
"""A client sends the parts of a text one after another."""
BATCH_WAIT = 1.0
"""It sends an album, or several forwards, in one request."""
WAIT_AFTER_A_START = 5.0
"""The next part may be with the platform, to which a process that has just started has yet to connect."""
MOST_PARTS = 128
MOST_WAITING = 50
"""In one chat. Past this many senders, the others wait behind them."""
NEIGHBOURS = 4
"""How many of a sender's earlier messages are looked at."""

_INCOMING: TypeAdapter[Message | Press] = TypeAdapter(Message | Submission | Press)


@dataclass(frozen=True)
class _Trace:
    """What shows which messages belong together. It holds none of their words."""

    part: Part
    thread: str
    reply_to: str
    is_for_bot: bool
    is_refused: bool = False
    """Its sender has been told that the send was not taken."""

    @classmethod
    def of(cls, incoming: Message | Press) -> "_Trace | None":
        if not (isinstance(incoming, Message) and incoming.part):
            return None
        # On some platforms a message outside any thread is the start of its own.
        thread = "" if incoming.place.thread == incoming.ref else incoming.place.thread
        return cls(incoming.part, thread, incoming.reply_to, incoming.addressed)

    def follows(self, earlier: "_Trace") -> bool:
        is_in_its_place = self.thread == earlier.thread and self.reply_to in ("", earlier.reply_to)
        return is_in_its_place and self.part.follows(earlier.part)


_TRACE = TypeAdapter(_Trace)


@dataclass(frozen=True)
class Send:
    """What a person sent at once, and the stored messages that it came in. Most have only one."""

    items: tuple[InboxItem, ...]
    incoming: Message | Press
    is_refused_already: bool = False
    """It is the rest of a send that has had its refusal."""

    @property
    def received_at(self) -> float:
        return max(item.received_at for item in self.items)

    @property
    def is_refused(self) -> bool:
        message = self.incoming
        is_unfit = isinstance(message, Message) and (message.kind == "late" or _is_too_long(message))
        return self.is_refused_already or is_unfit

    def mark_handled(self, tx: Tx, *, is_for_bot: bool) -> bool:
        """Return False if another process has handled it."""
        outcome = {"is_for_bot": is_for_bot, "is_refused": self.is_refused and is_for_bot}
        return all(inbox.mark_handled(tx, item, item.trace and item.trace | outcome) for item in self.items)


def trace_of(incoming: Message | Press) -> dict[str, Any] | None:
    trace = _Trace.of(incoming)
    return asdict(trace) if trace else None


def clipped(message: Message) -> Message:
    """One character over the limit is enough for the router to refuse it."""
    return replace(message, text=message.text[: MAX_MESSAGE_CHARACTERS + 1])


def may_be_a_part(incoming: Message | Press, tx: Tx) -> bool:
    """Whether another part may follow it, or one is stored already. Any of them may be the one to address the bot."""
    if not (trace := _Trace.of(incoming)):
        return False
    # A comment comes before its forwards, and a forward addresses nobody.
    if trace.part.may_have_more and (trace.is_for_bot or not trace.part.forwarded):
        return True
    return bool(_neighbour(tx, incoming, [trace]))


def next_send(tx: Tx, chat: str, now: float | None, started_at: float) -> Send | float | None:
    """Return the chat's oldest send that is whole, or else the time at which to stop waiting for one that may not be.

    With no `now`, nothing is waited for.
    """
    waiting: dict[str, float] = {}
    while len(waiting) < MOST_WAITING and (oldest := inbox.next_in(tx, chat, except_from=waiting)):
        if not oldest.trace:
            return Send((oldest,), _INCOMING.validate_python(oldest.payload))
        items, is_over = _parts_with(oldest, inbox.waiting_from(tx, chat, oldest.sender, MOST_PARTS))
        send = _joined(tx, items)
        if now is None or is_over or not (until := _awaited_until(send, now, started_at)):
            return send
        waiting[oldest.sender] = until
    return min(waiting.values(), default=None)


def refuse_whole(tx: Tx, incoming: Message | Press, now: float) -> Message | Press | None:
    """Record that a message is refused before it is stored, and take back the parts that were waiting for it.

    Return all that is refused, or None if the message has been seen before.
    """
    chat, trace = incoming.place.chat, _Trace.of(incoming)
    refused = asdict(replace(trace, is_refused=True)) if trace else None
    if not inbox.add(tx, incoming.id, chat, None, now, sender=incoming.sender, trace=refused):
        return None
    if (
        trace
        and isinstance(incoming, Message)
        and (stored := inbox.waiting_from(tx, chat, incoming.sender, MOST_PARTS))
    ):
        items, _ = _parts_with(stored[-1], stored)
        if items[-1].trace and (last := _trace(items[-1])).part.may_have_more and trace.follows(last):
            Send(items, incoming, is_refused_already=True).mark_handled(tx, is_for_bot=True)
            return _whole([*map(_message, items), incoming])
    return incoming


def _parts_with(item: InboxItem, stored: Sequence[InboxItem]) -> tuple[tuple[InboxItem, ...], bool]:
    """Return the parts of the item's send in their order, and whether its sender has gone on to something else."""
    if not item.trace:
        return (item,), True
    traced = sorted(((_trace(each), each) for each in stored if each.trace), key=lambda pair: pair[0].part.order)
    first = last = [each.id for _, each in traced].index(item.id)
    while first > 0 and traced[first][0].follows(traced[first - 1][0]):
        first -= 1
    while last + 1 < len(traced) and traced[last + 1][0].follows(traced[last][0]):
        last += 1
    items = tuple(each for _, each in traced[first : last + 1])
    return items, len(items) < len(stored) or len(items) == MOST_PARTS


def _joined(tx: Tx, items: tuple[InboxItem, ...]) -> Send:
    # The id is that of the first to be stored, so that it is the same if more have come by the time of a second try.
    oldest, traces = min(items, key=lambda item: item.id), [_trace(item) for item in items]
    whole = replace(_whole([_message(item) for item in items]), id=_message(oldest).id)
    handled = _neighbour(tx, whole, traces, before=oldest.id)
    if not handled:
        return Send(items, whole)
    whole = replace(whole, addressed=whole.addressed or handled.is_for_bot)
    # Files and forwards make sense by themselves, but a piece of a text does not.
    is_a_piece = traces[0].part.is_rest_of(handled.part) or handled.part.is_rest_of(traces[-1].part)
    if is_a_piece and (handled.part.may_be_cut or not _is_too_long(whole)):
        whole = replace(whole, kind="late", text=whole.text[:MAX_MESSAGE_CHARACTERS])
    return Send(items, whole, handled.is_refused)


def _neighbour(tx: Tx, incoming: Message | Press, own: Sequence[_Trace], before: int | None = None) -> _Trace | None:
    """Return the trace of a part of the same send, if it is the sender's message just before or just after these."""
    stored = inbox.latest_traces(tx, incoming.place.chat, incoming.sender, NEIGHBOURS, before=before)
    others = sorted(map(_TRACE.validate_python, stored), key=lambda trace: trace.part.order)
    earlier = [each for each in others if each.part.order < own[0].part.order]
    later = [each for each in others if each.part.order > own[0].part.order]
    if earlier and own[0].follows(earlier[-1]):
        return earlier[-1]
    return later[0] if later and later[0].follows(own[-1]) else None


def _awaited_until(send: Send, now: float, started_at: float) -> float | None:
    last, received_at = _trace(send.items[-1]).part, send.received_at
    is_settled = send.is_refused and isinstance(send.incoming, Message) and send.incoming.addressed
    if is_settled or not last.may_have_more:
        return None
    if received_at < started_at:
        since, wait = started_at, WAIT_AFTER_A_START
    else:
        since, wait = received_at, TEXT_WAIT if last.may_be_cut else BATCH_WAIT
    # A clock that has been set back must not lengthen the wait by much.
    return since + wait if since - wait <= now < since + wait else None


def _whole(parts: Sequence[Message]) -> Message:
    if len(parts) == 1:
        return parts[0]
    text, kinds = "", {each.kind for each in parts}
    for earlier, each in zip([None, *parts], parts, strict=False):
        text += _gap(earlier, each) + each.text if earlier and text and each.text else each.text
    whole = replace(
        parts[0],
        text=text,
        addressed=any(each.addressed for each in parts),
        for_others=any(each.for_others for each in parts),
        mentions=tuple(dict.fromkeys(person for each in parts for person in each.mentions)),
        files=tuple(file for each in parts for file in each.files),
        references=tuple(dict.fromkeys(reference for each in parts for reference in each.references)),
        kind="automated" if "automated" in kinds else "typed" if "typed" in kinds else "described",
    )
    return clipped(whole)


def _gap(earlier: Message, later: Message) -> str:
    """A client drops the white space at which it cuts a text. If it has filled a message, it has cut inside a word."""
    if not (earlier.part and later.part and later.part.is_rest_of(earlier.part)):
        return "\n\n"
    return "" if earlier.part.is_full and not later.text.startswith("> ") else "\n"


def _is_too_long(message: Message) -> bool:
    return len(message.text) > MAX_MESSAGE_CHARACTERS


def _trace(item: InboxItem) -> _Trace:
    return _TRACE.validate_python(item.trace)


def _message(item: InboxItem) -> Message:
    message = _INCOMING.validate_python(item.payload)
    assert isinstance(message, Message), "only a message has a trace"
    return message


def with_id_of_its_own(edited: Message, tx: Tx) -> Message:
    """An edit repeats a message that was taken as addressed to the bot, but not one that was stored as mere talk."""
    trace = inbox.trace_of(tx, edited.id)
    return replace(edited, id=f"{edited.id}:edited") if trace and not trace["is_for_bot"] else edited
