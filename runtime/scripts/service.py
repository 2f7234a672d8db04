"""The service that scripts report to. Each report is one transaction, so a refused one leaves nothing behind."""

from functools import partial

from handrail.runtime.base.clock import Clock
from handrail.runtime.controls.request import Request, once
from handrail.runtime.errors import UnknownPerson
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.refusals import RefusalLog
from handrail.runtime.roles import MEMBER, Roles, as_of, is_a_person, require
from handrail.runtime.scripts import handlers
from handrail.runtime.scripts.messages import Decision, Report, Standing, Start
from handrail.runtime.state.scripts import gave_way, must_stop
from handrail.runtime.status import find_run
from handrail.storage.records.refusals import Way
from handrail.storage.records.runs import Origin, RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx


class ScriptService:
    def __init__(self, store: Store, clock: Clock, roles: Roles) -> None:
        self._store = store
        self._clock = clock
        self._roles = roles
        # A report that does not come through the API, which records its own refusals, is from `handrail report`.
        self._attempt = partial(RefusalLog(store, clock, roles).attempt, tried="report", way=Way.COMMAND_LINE)

    async def start(self, report: Start, origin: Origin | None, *, actor: str, request_id: str | None) -> Standing:
        async with self._attempt(actor, request_id=request_id):
            require(self._roles.holds(actor, MEMBER), actor, MEMBER)
            if report.person and not (is_a_person(report.person) and self._roles.holds(report.person, MEMBER)):
                raise UnknownPerson(report.person)
        begin = partial(handlers.start, report, actor, origin, self._clock.now())
        return await self._store.write(lambda tx: _standing(runs.get(tx, once(request_id, begin, tx))))

    async def report(self, run: str, report: Report, *, actor: str, request_id: str | None) -> Standing:
        async with self._attempt(actor, request_id=request_id):
            return await self._store.write(partial(self._apply, run_number(run), report, actor, request_id))

    def _apply(self, number: int, report: Report, actor: str, request_id: str | None, tx: Tx) -> Standing:
        run = find_run(tx, number)
        request = Request(tx, run, actor, as_of(tx, self._roles), self._clock.now())
        if not run.reporter:
            raise request.refusal("not_reported")
        if actor != run.starter and not request.is_from_an_operator:
            raise request.refusal("not_its_reporter")
        handler = handlers.ReportHandler(request)

        def handle(_: Tx) -> int:
            handler.handle(report)
            return number

        once(request_id, handle, tx)
        decision = handler.decision(report)
        is_as_it_was = run.state is State.RUNNING and not (decision or run.reporter.ended)
        return _standing(run if is_as_it_was else runs.get(tx, number), decision)


def _standing(run: RunRecord, decision: Decision | None = None) -> Standing:
    return Standing(id=run_name(run.id), state=run.state, stop=must_stop(run), gave_way=gave_way(run), review=decision)
