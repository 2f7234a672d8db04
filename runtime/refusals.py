"""Puts on record that someone was refused for who they are. It changes no run, and tells nobody.

One request makes at most one record, and the outermost code that takes the request stores it. So the runtime records
what a program asks of it directly, but leaves a chat's or the API's request to them, who know where it came from.
"""

import logging
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial

from handrail.runtime.base.clock import Clock
from handrail.runtime.errors import ControlRefused, HiddenRun, NotAllowed, RequestRefused, UnknownPerson
from handrail.runtime.ids import run_number
from handrail.runtime.roles import MEMBER, OPERATOR, Roles
from handrail.storage.errors import StorageError
from handrail.storage.records.refusals import Grounds, RefusalRecord, Way
from handrail.storage.store import Store
from handrail.storage.tables import directory, refusals
from handrail.storage.transaction import Operation, Tx

log = logging.getLogger(__name__)

COUNTED_WITHIN = 0.25
MOST_WAITING = 32
"""So many unlike attempts are told apart between two commits, which keeps a flood from lengthening them."""

_BY_CODE = {
    "not_a_reviewer": Grounds.NO_ROLE,
    "with_operators": Grounds.NO_ROLE,
    "own_request": Grounds.OWN_REQUEST,
    "not_a_person": Grounds.NOT_A_PERSON,
    "owned": Grounds.NOT_THE_OWNER,
    "owner_decides": Grounds.NOT_THE_OWNER,
    "not_its_reporter": Grounds.NOT_ITS_REPORTER,
}
_CHANGE_THE_OWNER = ("claim", "assign", "assignall")
"""For these, `owned` says only that somebody has the run already."""
_AN_ID = re.compile(r"[a-z]+:[\w.+-]{1,64}", re.ASCII)

_noted: ContextVar[list[RefusalRecord] | None] = ContextVar("noted", default=None)


def refusal_in(error: RequestRefused, tried: str = "") -> RefusalRecord | None:
    """Returns None for an error that anyone would have met, such as a bad input or a run in the wrong state."""
    match error:
        case NotAllowed():
            return RefusalRecord(Grounds.NO_ROLE, tried, error.role)
        case HiddenRun():
            return RefusalRecord(Grounds.HIDDEN_RUN, tried, run_id=run_number(error.run))
        case UnknownPerson():
            whom = error.person if _AN_ID.fullmatch(error.person) else ""
            return RefusalRecord(Grounds.FOR_A_STRANGER, tried, MEMBER, acting_for=whom)
        case ControlRefused(code=code) if code in _BY_CODE and not (code == "owned" and tried in _CHANGE_THE_OWNER):
            role = OPERATOR if code == "with_operators" else error.values.get("role", "") * (code == "not_a_reviewer")
            return RefusalRecord(_BY_CODE[code], tried, role, run_id=run_number(error.values["run"]))
    return None


@contextmanager
def noting() -> Iterator[list[RefusalRecord]]:
    """Collects the refusals inside the block, for a caller that will store the first with its own write."""
    noted: list[RefusalRecord] = []
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def store_refusal(refusal: RefusalRecord, request_id: str | None, tx: Tx) -> None:
    """The name is kept in the row, since the directory forgets strangers and people change their names."""
    refusals.add(tx, replace(refusal, name=refusal.name or directory.name_of(tx, refusal.person)), request_id)


class RefusalLog:
    def __init__(self, store: Store, clock: Clock, roles: Roles) -> None:
        self._store = store
        self._clock = clock
        self._roles = roles
        self._waiting: dict[tuple[RefusalRecord, str | None], RefusalRecord] = {}

    @asynccontextmanager
    async def attempt(
        self,
        person: str,
        tried: str,
        request_id: str | None = None,
        *,
        task: str = "",
        run_id: int = 0,
        way: Way = Way.PROGRAM,
        place: str = "",
    ) -> AsyncIterator[None]:
        """Records the first refusal that is raised inside the block, before the caller hears of it."""
        outer = _noted.get()
        with noting() as noted:
            try:
                yield
            except RequestRefused as error:
                if refusal := refusal_in(error, tried):
                    noted.append(replace(refusal, task=task, run_id=refusal.run_id or run_id))
                raise
            finally:
                if noted and outer is not None:
                    outer.append(noted[0])
                elif noted:
                    await self.record(replace(noted[0], person=person, way=way, place=place), request_id)

    async def record(self, refusal: RefusalRecord, request_id: str | None = None) -> None:
        now, is_member = self._clock.now(), self._roles.holds(refusal.person, MEMBER)
        refusal = replace(refusal, is_member=is_member, first_at=now, last_at=now)
        try:
            await self._store.write(partial(store_refusal, refusal, request_id))
        except StorageError as error:  # They must be refused all the same.
            log.error("A refused attempt by %s could not be recorded: %s", refusal.person, error)

    def count(self, refusal: RefusalRecord, request_id: str | None = None) -> None:
        """Records what anyone can send at any rate, such as a wrong token, with no commit for each attempt.

        The attempts are added up in memory for a moment, so a crash may lose the last few.
        """
        if (refusal, request_id) not in self._waiting and len(self._waiting) >= MOST_WAITING:
            request_id = None
            if not any(refusal == waiting for waiting, _ in self._waiting):
                refusal = refusals.without_detail(refusal)
        now, key = self._clock.now(), (refusal, request_id)
        if not (earlier := self._waiting.get(key)):
            self._waiting[key] = replace(refusal, first_at=now, last_at=now)
        elif request_id is None:
            self._waiting[key] = replace(earlier, last_at=now, attempts=earlier.attempts + 1)
        self._store.defer(self._take_waiting, within=COUNTED_WITHIN)

    def _take_waiting(self) -> Operation[None]:
        waiting, self._waiting = self._waiting, {}

        def store_all(tx: Tx) -> None:
            for (_, request_id), refusal in waiting.items():
                store_refusal(refusal, request_id, tx)

        return store_all
