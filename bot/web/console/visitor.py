"""Who is looking, and at which runs they may look."""

from dataclasses import dataclass

from handrail.bot.access.people import People
from handrail.runtime.errors import HiddenRun, UnknownRun
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.roles import OPERATOR
from handrail.runtime.status import find_run
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs
from handrail.storage.tables.search import Scope
from handrail.storage.transaction import Tx


@dataclass(frozen=True)
class Visitor:
    person: str
    people: People

    @property
    def roles(self) -> frozenset[str]:
        return self.people.roles_of(self.person)

    @property
    def is_operator(self) -> bool:
        return OPERATOR in self.roles

    @property
    def audiences(self) -> frozenset[str]:
        return self.roles | {self.person}

    @property
    def scope(self) -> Scope | None:
        """Returns the runs that this visitor may see, or None if they may see all."""
        return None if self.is_operator else Scope(requester=self.person, audiences=self.audiences)

    def run_named(self, tx: Tx, name: str) -> RunRecord:
        """Raises `UnknownRun`, also for a run that they may not see."""
        run = find_run(tx, run_number(name))
        if not self._may_see(tx, run):
            raise HiddenRun(run_name(run.id))
        return run

    def find_run(self, tx: Tx, name: str) -> RunRecord | None:
        try:
            return self.run_named(tx, name)
        except UnknownRun:
            return None

    def _may_see(self, tx: Tx, run: RunRecord) -> bool:
        is_theirs = self.is_operator or run.requester == self.person
        return is_theirs or not self.audiences.isdisjoint(runs.audiences(tx, run.id))
