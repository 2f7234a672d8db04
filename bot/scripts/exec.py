"""`handrail exec`. Once the command has begun, no trouble with the service disturbs it."""

import asyncio
import os
import shlex
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from handrail.bot.scripts import spool
from handrail.bot.scripts.messages import WRAPPED_BY, checked, say
from handrail.bot.scripts.output import KEPT_CHARACTERS
from handrail.bot.scripts.process_group import ProcessGroup
from handrail.bot.scripts.transport import Transport, Unreachable, retry_unreachable
from handrail.bot.settings.errors import SetupError
from handrail.bot.wording.catalogue import clip
from handrail.runtime.base.terminal import UNBUFFERED, Tail
from handrail.runtime.errors import RequestRefused
from handrail.runtime.scripts.messages import Alive, Exit, Start
from handrail.storage.secrets import blank, secrets_of_command

HEARTBEAT_INTERVAL = 0.5
QUIET_AFTER = 120.0
OUTPUT_TIMEOUT = LAST_HEARTBEAT_TIMEOUT = 2.0
TERMINATED = 143


class Wrapper:
    def __init__(self, transport: Transport, argv: Sequence[str], goal: str | None, **options: str | None) -> None:
        secrets = secrets_of_command(os.environ, argv, transport.secrets)
        goal = clip(blank(goal or shlex.join(blank(word, secrets) for word in argv), secrets), 300)
        key = uuid.uuid4().hex
        self._start = checked(Start, goal=goal, key=key, quiet_after=QUIET_AFTER, wrapped=True, **options)
        self._transport = transport
        self._argv = argv
        self._tail = Tail(KEPT_CHARACTERS, secrets)
        self._run: str | None = None
        self._stop_requested: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._gave_way = False
        self._last_error = ""

    async def begin(self) -> None:
        """Start the run. Raises if the service refuses it, but not if the service is only unreachable."""
        try:
            self._run = (await self._transport.start(self._start)).id
        except Unreachable as error:
            return self._note_error(error)
        if not (chat := self._start.chat or self._start.person):
            say(f"This is {self._run}, and has no card. For one, put --for or --chat before the command.")
        elif os.isatty(2):
            what = "A failure" if self._start.notify == "failures" else "Its card"
            say(f"This is {self._run}. {what} goes to {chat}.")
        say(self._transport.warning())
        for path in spool.kept_for(self._transport):
            with suppress(RequestRefused, SetupError, OSError, ValueError):  # `handrail report flush` says why
                await spool.send_kept(self._transport, path)

    async def run(self, *, kill_after: float, retry_for: float) -> int:
        """Returns the code to exit with."""
        ours = {WRAPPED_BY: self._start.model_dump_json(), "HANDRAIL_RUN": self._run or ""}
        group = ProcessGroup(self._tail)
        heartbeats = asyncio.create_task(self._send_heartbeats())
        unbuffered = {} if os.isatty(1) else UNBUFFERED
        with group.running(self._argv, unbuffered | os.environ | self._transport.environment | ours):
            await asyncio.wait([group.exit_code, self._stop_requested], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            if group.exit_code.done() and not self._last_error:  # a report from inside may have heard of a stop first
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._heartbeat(), LAST_HEARTBEAT_TIMEOUT)
            has_finished = group.exit_code.done() and group.exit_code.result() == 0 and not self._gave_way
            if stopped := self._stop_requested.done() and not has_finished:
                say(f"{self._run} has been stopped from outside. Ending the command.")
                await group.end(kill_after)
            code = await group.exit_code
        await group.finish_output(OUTPUT_TIMEOUT)
        heartbeats.cancel()
        ending = Exit(code=code, output=self._tail.last_lines(), stopped=stopped)
        await self._deliver(spool.Result(start=self._start, run=self._run, exit=ending), retry_for)
        await group.finish_output()
        return code or TERMINATED * stopped  # whatever follows must not take a stop for success

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL)
            try:
                await self._heartbeat()
            except Exception as error:  # without the next heartbeat, no stop would reach the command
                self._note_error(error)

    async def _heartbeat(self) -> None:
        try:
            self._run = self._run or (await self._transport.start(self._start)).id
            standing = await self._transport.report(self._run, Alive(output=self._tail.last_lines()))
        except (RequestRefused, SetupError) as error:
            return self._note_error(error)
        self._last_error, self._gave_way = "", standing.gave_way
        if standing.stop and not self._stop_requested.done():
            self._stop_requested.set_result(None)

    def _note_error(self, error: Exception) -> None:
        if not self._last_error:
            say(f"{error} The command goes on, and cannot be stopped from chat meanwhile.")
        self._last_error = str(error)

    async def _deliver(self, result: spool.Result, retry_for: float) -> None:
        """Save the result to the spool before sending it, since this process may be killed while it waits."""
        path = None
        try:
            path = result.keep(self._transport)
            flush = "handrail report flush" + f" --url {self._transport.address}" * ("://" in self._transport.address)
            kept = f"It is kept in {path}. The next handrail exec sends it, and so does: {flush}"
        except OSError as error:
            kept = f"It cannot be kept either ({error}). Set XDG_STATE_HOME to a folder that can be written."
        try:
            await retry_unreachable(partial(result.send, self._transport), retry_for)
        except (RequestRefused, SetupError) as error:
            return say(f"The result (exit code {result.exit.code}) is not reported yet. {error} {kept}")
        if path:
            path.unlink(missing_ok=True)
