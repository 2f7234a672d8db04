"""What a run leaves for people: files, words in its chat, and its progress."""

import asyncio
from contextlib import suppress
from math import isfinite
from pathlib import Path
from threading import get_ident
from typing import Any

from handrail.runtime import failures
from handrail.runtime.base.terminal import as_shown, without_colours
from handrail.runtime.base.threads import in_thread
from handrail.runtime.calls.arguments import MAX_NAME_CHARACTERS
from handrail.runtime.calls.invoke import require_intact
from handrail.runtime.calls.steps import fail
from handrail.runtime.replay.execution import Execution
from handrail.runtime.replay.live_call import Blocked, LiveCall, inside_call
from handrail.runtime.values.digests import digest_of_answer
from handrail.runtime.values.files import File, content_of, put_blob
from handrail.storage.blobs import Altered
from handrail.storage.errors import StorageError
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Progress
from handrail.storage.secrets import for_people
from handrail.storage.tables import artifacts, events
from handrail.storage.transaction import Tx
from handrail.text import scrub, shortened

PROGRESS_RECORDED_WITHIN = 0.25


async def save(name: str, data: bytes | Path, call: LiveCall) -> None:
    try:
        content = await in_thread(content_of, name, data)
        file: File = await in_thread(put_blob, call.context.store.files, name, content)
    except Altered as error:
        raise Blocked(failures.altered(error)) from None
    except (OSError, ValueError, StorageError) as error:
        return await fail(call, failures.describe_error(error))
    await keep(file, call)


async def keep(file: File, call: LiveCall) -> None:
    """Finishes the call by recording a file that is already in the blob store."""
    run_id, now = call.record.run_id, call.clock.now()

    def record(tx: Tx) -> None:
        version = artifacts.add(tx, run_id, file.name, sha256=file.sha256, size=file.size, at=now)
        detail = {"version": version, "sha256": file.sha256, "size": file.size}
        events.append(tx, run_id, EventKind.SAVED, now, detail, name=call.record.name, occurrence=call.key[1])

    await call.finish(file.model_dump_json(), record)


async def say(text: str, files: list[File], call: LiveCall) -> None:
    await require_intact(call, files)
    answers = call.context.tracker.answers
    author: dict[str, Any] = {"by_model": True} if answers and digest_of_answer(text) in answers else {}
    await call.finish("null", call.notice(EventKind.SAID, text=scrub(without_colours(text)), files=files, **author))


class ProgressReporter:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._loop = asyncio.get_running_loop()
        self._loop_thread = get_ident()
        self._reported: tuple[float, float, str, LiveCall | None] | None = None
        self._is_due = False

    def report(self, done: float, total: float, note: str) -> None:
        if not (isfinite(done) and isfinite(total) and done >= 0 and total >= 0):
            raise ValueError(f"progress needs two numbers that are not negative, not {done!r} of {total!r}")
        self._reported = (done, total, note, inside_call.get())
        if get_ident() == self._loop_thread:
            self._note()
        elif not self._is_due:
            self._is_due = True
            with suppress(RuntimeError):  # the service has shut down under this thread
                self._loop.call_soon_threadsafe(self._note)

    def _note(self) -> None:
        self._is_due = False
        if self._reported is None or self._execution.sealed:
            return
        done, total, note, call = self._reported
        if call and call.record.state is CallState.DONE:  # the report is from a thread that outlived its attempt
            return
        note = (note := str(note)) and scrub(shortened(for_people(as_shown(note)), MAX_NAME_CHARACTERS))
        self._execution.context.tracker.report(Progress(done=done, total=total, note=note), call.key if call else None)
        self._execution.touch(within=PROGRESS_RECORDED_WITHIN)
