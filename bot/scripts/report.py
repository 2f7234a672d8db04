"""`handrail report`. Each method returns the code to exit with, which is 0 only if the script may go on."""

import asyncio
import hashlib
import math
import os
import time
import uuid
from enum import IntEnum
from functools import partial
from typing import Any, BinaryIO

from handrail.bot.scripts import spool
from handrail.bot.scripts.messages import WRAPPED_BY, checked, say
from handrail.bot.scripts.transport import RETRY_INTERVAL, Transport, Unreachable, retry_unreachable
from handrail.bot.settings.errors import SetupError
from handrail.runtime.base.terminal import as_shown, without_colours
from handrail.runtime.errors import RequestRefused
from handrail.runtime.scripts.messages import (
    MAX_CONTENT_BYTES,
    MAX_TEXT_CHARACTERS,
    VERBS,
    Alive,
    AskForReview,
    Report,
    Standing,
    Start,
    Verb,
)
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import State
from handrail.storage.secrets import blank, secrets_of_command
from handrail.text import printable


class Code(IntEnum):
    GO_ON = 0
    REFUSED = 1
    REJECTED = 10
    CHANGES = 11
    LAPSED = 12
    UNDECIDED = 13
    STOP = 20


_MODELS = {verb: model for model, verb in VERBS.items()}
_DECISIONS = {
    ReviewState.OPEN: (Code.UNDECIDED, "is not decided yet"),
    ReviewState.REJECTED: (Code.REJECTED, "was rejected by {who}"),
    ReviewState.CHANGES: (Code.CHANGES, "needs changes, says {who}"),
}


class Script:
    def __init__(self, transport: Transport, run: str | None, retry_for: float) -> None:
        self._transport = transport
        self._run = run
        self._retry_for = retry_for
        self._secrets = secrets_of_command(os.environ, also=transport.secrets)
        wrapped_by = os.environ.get(WRAPPED_BY)
        self._wrapper = Start.model_validate_json(wrapped_by) if wrapped_by else None

    async def start(self, goal: str, plan: str, **options: Any) -> Code:
        """Start a run. Inside `handrail exec`, add to the run that already exists instead."""
        steps = [name for name in self._redact(plan).replace("，", ",").split(",") if name.strip()]
        report = checked(Start, goal=self._redact(goal), plan=steps, **options)
        if self._wrapper:
            await retry_unreachable(self._which_run, self._retry_for)
            report = self._wrapper.model_copy(update={"plan": report.plan, "person": report.person, "chat": None})
        standing = await retry_unreachable(partial(self._transport.start, report, uuid.uuid4().hex), self._retry_for)
        print(standing.id)
        if standing.state is State.COMPLETED:
            say(f"{standing.id} has this key, and is completed. It takes no more reports.")
        say(self._transport.warning())
        return _whether_to_go_on(standing)

    async def send(self, verb: Verb, **fields: Any) -> Code:
        public = {name: self._redact(value) if isinstance(value, str) else value for name, value in fields.items()}
        return _whether_to_go_on(await self._send(checked(_MODELS[verb], **public), self._retry_for))

    async def end(self, verb: Verb, message: str) -> Code:
        """A message that is too long must not keep a run from ending."""
        await self._send(checked(_MODELS[verb], message=self._redact(message)[-MAX_TEXT_CHARACTERS:]), self._retry_for)
        return Code.GO_ON

    async def review(
        self, content: str, file: BinaryIO | None, terms: dict[str, Any], *, wait: bool, timeout: float | None
    ) -> Code:
        text = "\n\n".join(filter(None, [content, _text_of(file) if file else ""])) or terms["name"]
        version = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()  # blanking may make two texts alike
        whole = blank(without_colours(text), self._secrets)  # a carriage return must hide nothing from a reviewer
        public = {"name": self._redact(terms["name"]), "content": whole, "version": version}
        report = checked(AskForReview, **terms | public)
        patience = math.inf if timeout is None else timeout
        give_up_at = time.monotonic() + (patience if wait else self._retry_for)
        standing = await self._send(report, give_up_at - time.monotonic())
        if _is_open(standing) and standing.review and standing.review.too_few:
            say(f"Too few people are in the role “{report.by}” to approve it. Check --by and --quorum, or add someone.")
        if wait and _is_open(standing):
            say(f"{standing.id} is waiting for the review “{report.name}”.")
            say(self._transport.warning())
        while wait and _is_open(standing) and standing.review and time.monotonic() < give_up_at:
            await asyncio.sleep(RETRY_INTERVAL)
            standing = await self._send(Alive(review=standing.review.id), give_up_at - time.monotonic())
        if standing.stop or not (decision := standing.review):
            return _whether_to_go_on(standing) or Code.LAPSED
        code, outcome = _DECISIONS.get(decision.state, (Code.LAPSED, f"ended undecided: {decision.state}"))
        if decision.approved:
            code, outcome = Code.GO_ON, "was approved by {who}"
        say(f"“{report.name}” {outcome.format(who=', '.join(decision.by))}.")
        if decision.comment:
            print(printable(decision.comment))
        return code

    async def flush(self) -> Code:
        code, paths = Code.GO_ON, spool.kept_for(self._transport)
        for path in paths:
            try:
                print(await retry_unreachable(partial(spool.send_kept, self._transport, path), self._retry_for))
            except Unreachable:
                raise
            except (RequestRefused, SetupError, OSError, ValueError) as error:
                say(f"{path} is still not sent: {error} To give it up, delete that file.")
                code = Code.REFUSED
        say(
            ""
            if paths
            else f"No result is waiting to be sent to {self._transport.address}. For another service, pass --url."
        )
        return code

    def _redact(self, text: str) -> str:
        return blank(as_shown(text, self._secrets), self._secrets)

    async def _send(self, report: Report, retry_for: float) -> Standing:
        """A review and a poll need no id: a repeat of either changes nothing."""
        request_id, has_warned = None if isinstance(report, Alive | AskForReview) else uuid.uuid4().hex, False

        async def attempt() -> Standing:
            nonlocal has_warned
            try:
                return await self._transport.report(await self._which_run(), report, request_id)
            except Unreachable as error:
                say("" if has_warned or retry_for < RETRY_INTERVAL else f"{error} Trying again.")
                has_warned = True
                raise

        return await retry_unreachable(attempt, retry_for)

    async def _which_run(self) -> str:
        if not self._run and self._wrapper:  # the service was out of reach when the command began
            self._run = (await self._transport.start(self._wrapper)).id
        if not self._run:
            raise RequestRefused(
                "Which run? Pass --run, or export HANDRAIL_RUN, as `handrail report start` printed it."
            )
        return self._run


def _is_open(standing: Standing) -> bool:
    return not standing.stop and standing.review is not None and standing.review.state is ReviewState.OPEN


def _whether_to_go_on(standing: Standing) -> Code:
    if standing.stop:
        state = "being stopped" if standing.state in (State.STOPPING, State.BLOCKED) else standing.state
        how = " To do the work anew, use another --key." * (standing.state is State.CLOSED)
        say(f"{standing.id} is {state}, so the script must not go on.{how}")
    return Code.STOP if standing.stop else Code.GO_ON


def _text_of(file: BinaryIO) -> str:
    if len(content := file.read(MAX_CONTENT_BYTES + 1)) > MAX_CONTENT_BYTES:
        raise RequestRefused(f"--file is over the limit of {MAX_CONTENT_BYTES:,} bytes. Nobody was asked.")
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n").rstrip()
    except UnicodeDecodeError:
        raise RequestRefused("--file is not UTF-8 text. Save it again as UTF-8. Nobody was asked.") from None
    if not text:
        raise RequestRefused("--file is empty, so there is nothing to approve. Nobody was asked.")
    return text
