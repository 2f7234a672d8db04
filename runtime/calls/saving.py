"""What a run leaves for people: files, and words in its chat."""

from pathlib import Path

from handrail.runtime import faults
from handrail.runtime.calls.invoke import require_intact
from handrail.runtime.calls.steps import fail
from handrail.runtime.replay.live_call import Blocked, LiveCall
from handrail.runtime.threads import in_thread
from handrail.runtime.values.files import File, content_of, shelve
from handrail.storage.blobs import Altered
from handrail.storage.errors import StorageError
from handrail.storage.records.events import EventKind
from handrail.storage.tables import artifacts, events
from handrail.storage.transaction import Tx


async def save(name: str, data: bytes | Path, call: LiveCall) -> None:
    try:
        content = await in_thread(content_of, name, data)
        file: File = await in_thread(shelve, call.journal.store.files, name, content)
    except Altered as error:
        raise Blocked(faults.altered(error)) from None
    except (OSError, ValueError, StorageError) as error:
        return await fail(call, faults.describe_error(error))
    await keep(file, call)


async def keep(file: File, call: LiveCall) -> None:
    """It is on the shelf already."""
    run_id, now = call.record.run_id, call.clock.now()

    def record(tx: Tx) -> None:
        version = artifacts.add(tx, run_id, file.name, sha256=file.sha256, size=file.size, at=now)
        detail = {"version": version, "sha256": file.sha256, "size": file.size}
        events.append(tx, run_id, EventKind.SAVED, now, detail, name=call.record.name, occurrence=call.key[1])

    await call.finish(file.model_dump_json(), record)


async def say(text: str, files: list[File], call: LiveCall) -> None:
    await require_intact(call, files)
    await call.finish("null", call.notice(EventKind.SAID, text=text, files=files))
