"""Lets a fragment such as "and yesterday?" or "what about the contract?" ask what the question before it did."""

from dataclasses import replace

from handrail.bot.conversation.inquiries.sets import STATES
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.target import STILL_ON_TOPIC
from handrail.bot.conversation.turn import Turn
from handrail.bot.intents.inquiry import Cue, Inquiry, Kind
from handrail.storage.records.chats import LastInquiry

_STATES = frozenset(STATES)
_OF_ONE_MESSAGE = {Cue.PRONOUN, Cue.IT, Cue.FRAGMENT}


def to_remember(subject: Subject, kind: Kind) -> LastInquiry:
    turn, cues = subject.turn, sorted(subject.inquiry.cues - _OF_ONE_MESSAGE)
    tasks = [task.name for task in subject.tasks]
    return LastInquiry(at=turn.words.now, person=turn.incoming.sender, kind=kind, cues=list(cues), tasks=tasks)


def continued(turn: Turn, inquiry: Inquiry) -> LastInquiry | None:
    last = turn.conversation.last_inquiry
    is_a_fragment = Cue.FRAGMENT in inquiry.cues and set(inquiry.kinds) <= {Kind.STATUS, Kind.HAPPENED}
    is_recent = last and last.person == turn.incoming.sender and turn.words.now - last.at < STILL_ON_TOPIC
    return last if last and is_a_fragment and is_recent else None


def completed(subject: Subject, last: LastInquiry) -> Subject:
    """What the fragment says replaces the like part of the earlier question, and the rest carries over."""
    inquiry, known = subject.inquiry, subject.turn.tasks
    carried = {cue for cue in Cue if cue in last.cues} - ({Cue.MINE} if subject.people else set())
    own_states = inquiry.cues & _STATES
    cues = inquiry.cues | (carried - _STATES if own_states else carried)
    whole = replace(
        subject, inquiry=replace(inquiry, kinds=tuple(kind for kind in Kind if kind == last.kind), cues=cues)
    )
    whole.tasks = subject.tasks or [known[name] for name in last.tasks if name in known]
    return whole
