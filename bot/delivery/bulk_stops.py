"""Reports a stop of many runs once in each chat, from the records, when it is known how each run has ended."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Place
from handrail.bot.delivery import digests
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording import bulk_stops as wording
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note
from handrail.bot.wording.stop import MOST_IN_A_FILE
from handrail.runtime.base.clock import Clock
from handrail.runtime.status import effects, status_of
from handrail.storage.records.chats import BulkStop, Outgoing, Purpose, Section
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import Cause, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import bulk_stops, events, outbox, runs
from handrail.storage.tables.bulk_stops import Member
from handrail.storage.transaction import Tx

REPORTED_WITHIN = 120.0
"""The first report is made after this many seconds, even if no worker has got to some of the runs."""
BETWEEN_REPORTS = 60.0
RUNS_A_READ = 50
"""The runs are read a few at a time, so that other reads get their turn."""

_OF_A_STOP = (EventKind.STOP_ASKED, EventKind.STOPPING, EventKind.STOPPED)
_OVERDUE = (Cause.STILL_RUNNING, Cause.STOP_UNCONFIRMED)


def stands_in_for(tx: Tx, event: Event) -> bool:
    """Whether the run's own chat is to hear of this event only through the report of a bulk stop."""
    if event.kind is EventKind.HELD:  # a takeover has overtaken the stop, and says so itself
        bulk_stops.reports_for(tx, event.run_id, event.id, ends_stop=True)
    elif event.kind in _OF_A_STOP or (event.kind is EventKind.BLOCKED and event.detail["cause"] in _OVERDUE):
        return bulk_stops.reports_for(tx, event.run_id, event.id, ends_stop=event.kind is EventKind.STOPPED)
    return False


class BulkStopReporter:
    def __init__(self, store: Store, clock: Clock, audiences: Audiences) -> None:
        self._store = store
        self._clock = clock
        self._audiences = audiences
        self._one_at_a_time = asyncio.Lock()

    async def report(self) -> None:
        """Queues the reports that are due."""
        async with self._one_at_a_time:
            for stop, members in await self._store.read(partial(_due, self._clock.now())):
                by_chat: defaultdict[str, list[Member]] = defaultdict(list)
                for member in members:
                    if member.is_grouped and member.chat:
                        by_chat[member.chat].append(member)
                if stop.origin:
                    by_chat[stop.origin.chat] = members
                with_news = {chat: own for chat, own in by_chat.items() if own and _has_news(stop, own)}
                reports = [await self._word(stop, chat, own) for chat, own in with_news.items()]
                await self._store.write(partial(_queue, stop, members, reports, self._clock.now()))

    async def _word(self, stop: BulkStop, chat: str, members: Sequence[Member]) -> Outgoing:
        asked_here = stop.origin if stop.origin and stop.origin.chat == chat else None
        first = await self._store.read(partial(runs.get, run_id=members[0].run_id))
        words = self._audiences.words(first, Place(chat), self._clock.now(), asked_here)
        if asked_here:
            reader = stop.actor if asked_here.private else ""
            words = replace(words, language=asked_here.language or words.language, reader=reader)
        endings: list[wording.Ending] = []
        threads = set()
        for start in range(0, len(members), RUNS_A_READ):
            read = partial(_endings, words, stop, chat, members[start : start + RUNS_A_READ])
            for run, ending in await self._store.read(read):
                threads.add(run.origin.thread if run.origin else "")
                endings.append(ending)
        endings = wording.by_importance(endings)
        shown = [ending for ending in endings if ending.is_shown]
        return Outgoing(
            chat=chat,
            thread=asked_here.thread if asked_here else threads.pop() if len(threads) == 1 else "",
            reply_to=asked_here.ref if asked_here and not asked_here.private else "",
            purpose=Purpose.REPLY if asked_here else Purpose.NOTICE,
            kind=None if asked_here else EventKind.STOPPED,
            covers=[ending.run_id for ending in shown],
            sections=[Section(ending.run_id, words.now, pack(note(ending.text))) for ending in shown],
            person=stop.actor if asked_here and not asked_here.private else "",
            language=words.language,
            payload=pack(wording.report(words, stop, endings)),
            created_at=words.now,
        )


def _due(now: float, tx: Tx) -> list[tuple[BulkStop, list[Member]]]:
    due = []
    for stop in bulk_stops.unreported(tx):
        count, ended, overdue = bulk_stops.standing(tx, stop.id)
        if stop.reported_at is None:
            is_due = ended + overdue == count or now - stop.at >= REPORTED_WITHIN
        else:
            is_due = ended == count or bool(ended and now - stop.reported_at >= BETWEEN_REPORTS)
        if is_due:
            due.append((stop, bulk_stops.members(tx, stop.id)))
    return due


def _has_news(stop: BulkStop, members: Sequence[Member]) -> bool:
    return not stop.reports or any(member.has_ended for member in members)


def _endings(
    words: Words, stop: BulkStop, chat: str, members: Sequence[Member], tx: Tx
) -> list[tuple[RunRecord, wording.Ending]]:
    # Only an operator can stop everything, and in private they may see every run.
    shows_all = bool(stop.origin and stop.origin.chat == chat and stop.origin.private)
    found = []
    for member in members:
        if run := runs.find(tx, member.run_id):
            stopped = events.first_after(tx, run.id, EventKind.STOPPED, stop.after_event) if member.has_ended else None
            ending = wording.ending(
                words,
                status_of(tx, run),
                effects(tx, run.id, MOST_IN_A_FILE),
                stopped,
                has_ended=member.has_ended,
                is_shown=shows_all or member.chat == chat,
            )
            found.append((run, ending))
    return found


def _queue(stop: BulkStop, members: Sequence[Member], reports: Sequence[Outgoing], now: float, tx: Tx) -> None:
    if not bulk_stops.mark_reported(tx, stop, [member.run_id for member in members if member.has_ended], now):
        return
    for report in reports:
        covered = set(report.covers)
        digests.drop([card for card in outbox.unposted_cards(tx, report.chat) if card.run_id in covered], tx)
        outbox.add(tx, report)
