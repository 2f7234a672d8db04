"""Reminds the people whom a run is waiting for, where they were asked, and no more often than `INTERVAL`."""

from dataclasses import dataclass, field, replace

from handrail.adapters.messages import Place
from handrail.bot.access.awaited import Awaited, awaited_by, other_than
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.event_messages import addressed
from handrail.bot.delivery.recipients import recipients, some_of
from handrail.bot.wording import reminders as wording
from handrail.bot.wording.mentions import MOST_MENTIONED
from handrail.runtime.roles import MEMBER
from handrail.runtime.status import status_of
from handrail.storage.records.chats import Purpose
from handrail.storage.records.reminders import Reminder
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import outbox, reminders
from handrail.storage.transaction import Tx

INTERVAL = 900.0
"""The least time between two reminders about the same thing, whoever asks for them."""
MOST_AT_ONCE = 3
"""A batch can have many open reviews. Each request reminds of this many, and the next request of the next few."""


@dataclass
class Report:
    """What became of a request for a reminder."""

    sent: list[Reminder] = field(default_factory=list)
    too_recent: list[Reminder] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)
    """People who are awaited, and whom the bot can reach neither where they were asked nor in private."""
    own: list[Awaited] = field(default_factory=list)
    """What only the asker can give."""
    unheld: list[str] = field(default_factory=list)
    """Roles that are awaited, and in which there is nobody who could act."""
    left: int = 0
    """How many more things could have been reminded of, but for `MOST_AT_ONCE`."""


class Reminders:
    """Queues the messages and stores their time in one transaction, so that no crash or rival can double them."""

    def __init__(self, tx: Tx, audiences: Audiences, run: RunRecord, asker: str, now: float) -> None:
        self._tx = tx
        self._audiences = audiences
        self._people = audiences.people.as_of(tx)
        self._run = run
        self._asker = asker
        self._now = now
        self.status = status_of(tx, run)

    def send(self, request_id: str) -> Report:
        report = Report()
        for awaited in awaited_by(self.status, self._people):
            others = other_than(self._people, awaited.accounts, self._asker)
            last = reminders.find(self._tx, self._run.id, self._subject(awaited))
            if not awaited.accounts:
                report.unheld.append(awaited.role)
            elif not others:
                report.own.append(awaited)
            elif last and last.request_id == request_id:
                report.sent.append(last)
            elif last and abs(self._now - last.at) < INTERVAL:  # The clock may have been set back.
                report.too_recent.append(last)
            elif len(report.sent) >= MOST_AT_ONCE:
                report.left += 1
            else:
                turn = self._run.id + int(self._now // INTERVAL)
                called = [account for own in some_of(self._people, others, MOST_MENTIONED, turn) for account in own]
                reached = self._post(awaited, called)
                report.unreachable += other_than(self._people, called, *reached)
                if reached:
                    about = {"run_id": self._run.id, "subject": self._subject(awaited), "request_id": request_id}
                    report.sent.append(Reminder.model_validate(about | {"at": self._now, "people": reached}))
                    reminders.save(self._tx, report.sent[-1])
        return report

    def _subject(self, awaited: Awaited) -> str:
        if asked_by := self._event_that_asked(awaited):
            return f"{asked_by} {self.status.owner or ''}".strip()
        return f"blocked {self._run.state_since}"

    def _event_that_asked(self, awaited: Awaited) -> int | None:
        if asked := awaited.wait and (awaited.wait.review or awaited.wait.question):
            return asked.question_id
        return self._run.hold.id if self._run.hold and self._run.state is State.HELD else None

    def _post(self, awaited: Awaited, accounts: list[str]) -> list[str]:
        """Returns the accounts for which a message has been queued."""
        reached: list[str] = []
        readers = {"", *accounts}
        places = [place for place in self._places(awaited) if self._audiences.reader_of(self._run, place) in readers]
        for to in recipients(self._tx, self._audiences, self._run, places, accounts, MOST_MENTIONED):
            there = [account for account in accounts if account == to.reader or account in to.mentioned]
            if not there or outbox.dead_chat(self._tx, to.place.chat) or (to.is_extra and awaited.role == MEMBER):
                continue
            words = replace(self._audiences.words(self._run, to.place, self._now), reader=to.reader)
            card, copy_of = wording.what_is_needed(self._tx, words, self._run, self.status, awaited)
            card = wording.addressed(words, card, self.status, awaited, there, self._asker)
            about = {"purpose": Purpose.REPLY, "question_id": copy_of, "under": self._event_that_asked(awaited)}
            outbox.add(self._tx, addressed(self._run, to, words, [card], **about))
            reached += there
        return list(dict.fromkeys(reached))

    def _places(self, awaited: Awaited) -> list[Place]:
        audiences, run, wait = self._audiences, self._run, awaited.wait
        if wait and (review := wait.review):
            return audiences.of_review(run, review)
        if wait:
            return audiences.of_question(run, awaited.role)
        is_with_them = run.state is State.HELD or (run.hold and awaited.accounts == [run.hold.owner])
        return audiences.of_owner(run) if is_with_them else audiences.read_by_operators(run)
