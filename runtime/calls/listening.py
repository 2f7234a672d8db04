"""Reading what a run has been told. The replay log holds how far it has read, so a rewind gives it them again."""

from functools import partial

from pydantic import BaseModel

from handrail.runtime.replay.live_call import LiveCall
from handrail.storage.records.events import EventKind
from handrail.storage.tables import calls, messages


class Heard(BaseModel):
    texts: list[str]
    count: int
    """With those before."""


async def listen(heard: int, call: LiveCall) -> None:
    unread = partial(messages.after, run_id=call.record.run_id, number=heard, limit=calls.ALL)
    texts = await call.journal.store.glance(unread)
    found = Heard(texts=texts, count=heard + len(texts))
    call.record.detail = {"heard": found.count}
    if not texts:
        return call.finish_soon(found.model_dump_json())
    await call.finish(found.model_dump_json(), event=call.event(EventKind.HEARD, count=len(texts)))
