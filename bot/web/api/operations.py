"""The operations that a token may call. None of them decides a review, answers a question or takes a run over."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import count

from aiohttp import web

from handrail.bot.access.people import People
from handrail.bot.delivery.default_chats import configured_origin, placed
from handrail.bot.run_filter import BadFilter, read_filter
from handrail.bot.settings.schema import Settings
from handrail.bot.web.api import bodies
from handrail.bot.web.api.calls import RESUME_HEADER, Call, Operation
from handrail.bot.web.api.statuses import Refused
from handrail.runtime.base.clock import Clock
from handrail.runtime.errors import ControlRefused, HiddenRun
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.roles import OPERATOR
from handrail.runtime.runtime import Runtime
from handrail.runtime.scripts.messages import VERBS, Report, Standing, Start
from handrail.runtime.scripts.service import ScriptService
from handrail.runtime.status import Status, find_run, summarise
from handrail.storage.errors import StorageError
from handrail.storage.records.events import Event
from handrail.storage.store import Store
from handrail.storage.tables import events, runs, search
from handrail.storage.transaction import Tx

POLL_SECONDS = 0.25
POLLS_BETWEEN_KEEP_ALIVES = 60
STREAMED_AT_ONCE = 500


class Api:
    def __init__(self, store: Store, clock: Clock, runtime: Runtime, people: People, settings: Settings) -> None:
        self._store = store
        self._clock = clock
        self._runtime = runtime
        self._people = people
        self._settings = settings
        self._scripts = ScriptService(store, clock, people)

    def operations(self) -> list[Operation]:
        run, post, get = "/runs/{run}", partial(Operation, "POST"), partial(Operation, "GET")
        return [
            post("start", "/runs", "Start a task.", bodies.StartTask, Status, self._start, 201),
            get("list", "/runs", "Find runs, newest first.", bodies.WhichRuns, bodies.RunPage, self._list),
            get("status", run, "Where a run is.", bodies.Nothing, Status, self._status),
            get("events", f"{run}/events", "Oldest first.", bodies.WhichEvents, bodies.EventPage, self._events),
            get("stream", f"{run}/events/stream", "Events, until the run ends.", bodies.FromEvent, None, self._stream),
            post("signal", f"{run}/signal", "End a wait_for.", bodies.Signal, Status, self._signal),
            post("stop", f"{run}/stop", "Ask for a stop.", bodies.Nothing, Status, self._stop, 202),
            post("publish", "/events", "Publish an event.", bodies.Publish, bodies.Published, self._publish),
            post("report_start", "/reports", str(Start.__doc__), Start, Standing, self._report_start, 201),
            *(
                post(f"report_{verb}", f"/reports/{{run}}/{verb}", str(model.__doc__), model, Standing, self._report)
                for model, verb in VERBS.items()
            ),
        ]

    async def _start(self, call: Call, body: bodies.StartTask) -> Status:
        origin = configured_origin(self._settings, body.chat, "chat") if body.chat else None
        run = await self._runtime.start(
            body.task, body.inputs, actor=call.actor, request_id=call.request_id, origin=origin
        )
        return await self._runtime.status(run)

    async def _list(self, call: Call, query: bodies.WhichRuns) -> bodies.RunPage:
        audiences = self._audiences(call)
        scope = None if audiences is None else search.Scope(starter=call.actor, audiences=audiences)
        states, tasks = [query.state] if query.state else [], [] if query.task is None else [query.task]
        now, zone = self._clock.now(), self._settings.timezone
        try:
            wanted = read_filter(query.q, states, tasks, query.since, query.until, now=now, zone=zone)
        except BadFilter as error:
            raise Refused(422, "invalid", f"{error.part}: {error}") from None

        def page(tx: Tx) -> bodies.RunPage:
            found = search.find(tx, scope, wanted, query.limit + 1, before=query.before)
            shown = [summarise(tx, run, now) for run in found[: query.limit]]
            return bodies.RunPage(runs=shown, next=found[query.limit - 1].id if found[query.limit :] else None)

        return await self._store.read(page)

    async def _status(self, call: Call, _: bodies.Nothing) -> Status:
        return await self._runtime.status(run_name(await self._visible(call)))

    async def _events(self, call: Call, query: bodies.WhichEvents) -> bodies.EventPage:
        number = await self._visible(call)
        found = await self._store.read(lambda tx: events.after(tx, number, query.after, query.limit + 1))
        shown = found[: query.limit]
        return bodies.EventPage(events=shown, next=shown[-1].id if found[query.limit :] else None)

    async def _stream(self, call: Call, query: bodies.FromEvent) -> web.StreamResponse:
        number, last = await self._visible(call), call.request.headers.get(RESUME_HEADER, "")
        after = int(last) if last.isdecimal() and len(last) < 19 else query.after

        def news(tx: Tx) -> tuple[list[Event], bool]:
            return events.after(tx, number, after, STREAMED_AT_ONCE), runs.get(tx, number).state.final

        if await self._store.read(news) == ([], True):
            return web.Response(status=204)  # which tells an EventSource not to connect again
        headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        stream = web.StreamResponse(headers=headers)
        if call.request.method == "HEAD":
            return stream
        with suppress(ConnectionError, StorageError):
            await stream.prepare(call.request)
            for look in count(1):
                found, has_ended = await self._store.read(news)
                if found:
                    lines = (f"id: {event.id}\ndata: {event.model_dump_json()}\n\n" for event in found)
                    await stream.write("".join(lines).encode())
                    after = found[-1].id
                elif has_ended or call.request.transport is None:
                    break
                else:
                    await stream.write(b":\n\n" * (look % POLLS_BETWEEN_KEEP_ALIVES == 0))
                    await asyncio.sleep(POLL_SECONDS)
        return stream

    async def _signal(self, call: Call, body: bodies.Signal) -> Status:
        run = run_name(await self._visible(call))
        await self._runtime.signal(run, body.name, body.value, actor=call.actor, request_id=call.request_id)
        return await self._runtime.status(run)

    async def _publish(self, call: Call, body: bodies.Publish) -> bodies.Published:
        waits = await self._runtime.publish(
            body.name, body.key, body.value, actor=call.actor, request_id=call.request_id
        )
        return bodies.Published(waits=waits)

    async def _stop(self, call: Call, _: bodies.Nothing) -> Status:
        run = run_name(await self._visible(call))
        await self._runtime.stop(run, actor=call.actor, request_id=call.request_id)
        return await self._runtime.status(run)

    async def _report_start(self, call: Call, body: Start) -> Standing:
        return await self._scripts.start(*placed(self._settings, body), actor=call.actor, request_id=call.request_id)

    async def _report(self, call: Call, body: Report) -> Standing:
        try:
            return await self._scripts.report(call.run, body, actor=call.actor, request_id=call.request_id)
        except ControlRefused:
            await self._visible(call)
            raise

    def _audiences(self, call: Call) -> frozenset[str] | None:
        """Return the audiences whose runs the token may see, or None if it may see every run."""
        roles = self._people.given_to(call.actor)
        return None if OPERATOR in roles else roles | {call.actor}

    async def _visible(self, call: Call) -> int:
        """Return the run's number. A run that the token may not see is reported as unknown."""
        number, audiences = run_number(call.run), self._audiences(call)

        def may_see(tx: Tx) -> bool:
            starter = find_run(tx, number).starter
            return audiences is None or not audiences.isdisjoint([starter, *runs.audiences(tx, number)])

        if not await self._store.quick_read(may_see):
            raise HiddenRun(run_name(number))
        return number
