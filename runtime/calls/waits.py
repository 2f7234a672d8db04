"""Calls that wait for something to arrive: an answer, a signal, a published event, a time, or a message to the run."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic import BaseModel

from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.roles import REQUESTER
from handrail.runtime.state import inputs as input_state
from handrail.runtime.state import published_events as event_state
from handrail.runtime.values.codec import Codec, Unstorable
from handrail.runtime.values.files import files_in
from handrail.runtime.values.payloads import Question
from handrail.runtime.values.typed import encode_given
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.tables import calls, messages, published_events, runs
from handrail.storage.transaction import Tx
from handrail.text import shortened

SHOWN_ANSWER_CHARACTERS = 200


@dataclass(frozen=True)
class QuestionCall:
    text: str
    codec: Codec
    by: str
    expires: float | None
    remind: float | None

    async def __call__(self, call: LiveCall) -> None:
        record = call.record
        question = Question(**record.detail) if record.state is CallState.WAITING and record.detail else None
        question = question or await self._put(call)
        while True:
            now = call.clock.now()
            answer, record.answer = record.answer, None
            # This read goes through the writer, to see an answer that was accepted just before the deadline.
            if answer := answer or await call.context.store.write(partial(_input_for, call)):
                if await self._take(call, question, answer):
                    return
            elif question.expires_at is not None and now >= question.expires_at:
                return await call.finish("null", call.notice(EventKind.EXPIRED, **question.model_dump()), failed=True)
            elif record.wake_at is not None and now >= record.wake_at:
                record.wake_at = next_wake(question.expires_at, self.remind, now)
                await call.save(call.notice(EventKind.REMINDED, **question.model_dump()))
            else:
                await call.suspend(record.wake_at)

    async def _put(self, call: LiveCall) -> Question:
        record, now = call.record, call.clock.now()
        expires_at = None if self.expires is None else now + self.expires
        question = Question(text=self.text, shape=self.codec.shape, by=self.by, expires_at=expires_at)
        asked = call.notice(EventKind.ASKED, **question.model_dump())

        def put(tx: Tx) -> None:
            question.question_id = asked(tx)
            calls.update(tx, record, detail=question)
            if self.by != REQUESTER:
                runs.add_audience(tx, record.run_id, self.by)

        record.state, record.started_at = CallState.WAITING, now
        record.wake_at = next_wake(expires_at, self.remind, now)
        await call.save(put)
        record.detail = question.model_dump()
        return question

    async def _take(self, call: LiveCall, question: Question, answer: dict[str, Any]) -> bool:
        clear = partial(calls.update, call=call.record, answer=None)
        about = question.model_dump() | {
            "actor": answer["actor"],
            "given": shortened(
                ", ".join(map(str, files_in(answer["value"]))) or str(answer["value"]), SHOWN_ANSWER_CHARACTERS
            ),
        }
        try:
            outcome, _ = encode_given(self.codec, answer["value"])
        except Unstorable as error:
            await call.save(clear, call.notice(EventKind.ANSWER_INVALID, problem=str(error), **about))
            return False
        await call.finish(outcome, clear, call.notice(EventKind.ANSWERED, **about))
        return True


def next_wake(expires_at: float | None, remind: float | None, now: float) -> float | None:
    reminder = None if remind is None else now + remind
    return min((moment for moment in (expires_at, reminder) if moment is not None), default=None)


def _input_for(call: LiveCall, tx: Tx) -> dict[str, Any] | None:
    stored = calls.find(tx, call.record.run_id, *call.key)
    return input_state.take(tx, stored) if stored and stored.state is CallState.WAITING else None


async def wait_for(expires: float | None, call: LiveCall) -> None:
    record = call.record
    if record.state is not CallState.WAITING:
        record.state, record.wake_at = CallState.WAITING, None if expires is None else call.clock.now() + expires
        await call.save(event=call.event(EventKind.AWAITING_SIGNAL))
    while True:
        now = call.clock.now()
        # This read goes through the writer, to see a signal that was accepted just before the deadline.
        if given := await call.context.store.write(partial(_input_for, call)):
            return await call.finish(given["value"], partial(calls.update, call=record, answer=None))
        if record.wake_at is not None and now >= record.wake_at:
            return await call.finish("null", event=call.event(EventKind.SIGNAL_EXPIRED), failed=True)
        await call.suspend(record.wake_at)


async def wait_for_event(key: str, expires: float | None, call: LiveCall) -> None:
    record = call.record
    clear = partial(calls.update, call=record, answer=None)
    if record.state is not CallState.WAITING:
        record.state, record.wake_at = CallState.WAITING, None if expires is None else call.clock.now() + expires
        record.detail = {"key": key}
        # The call may have replaced another on record, whose event is not its own.
        give_back = partial(published_events.give_back, call=record)
        await call.save(give_back, event=call.event(EventKind.AWAITING_EVENT, event_key=key))
    while True:
        now = call.clock.now()
        if event := await call.context.store.write(partial(event_state.take, record)):
            received = call.event(EventKind.EVENT_RECEIVED, actor=event.actor, event_key=key, published_at=event.at)
            return await call.finish(event.value, clear, event=received)
        if record.wake_at is not None and now >= record.wake_at:
            return await call.finish("null", event=call.event(EventKind.EVENT_EXPIRED, event_key=key), failed=True)
        await call.suspend(record.wake_at)


async def sleep(seconds: float, call: LiveCall) -> None:
    record = call.record
    if record.wake_at is None:
        record.wake_at = call.clock.now() + seconds
    if record.state is not CallState.WAITING:
        record.state = CallState.WAITING
        await call.save(event=call.event(EventKind.SLEEPING, seconds=seconds))
    while call.clock.now() < record.wake_at:
        await call.suspend(record.wake_at)
    await call.finish("null", event=call.event(EventKind.WOKE))


async def now(codec: Codec, call: LiveCall) -> None:
    await call.finish(codec.encode(datetime.fromtimestamp(call.clock.now(), UTC)))


class Heard(BaseModel):
    texts: list[str]
    count: int
    """How many messages the run has read, these included."""


async def listen(heard: int, call: LiveCall) -> None:
    unread = partial(messages.after, run_id=call.record.run_id, number=heard, limit=calls.ALL)
    texts = await call.context.store.quick_read(unread)
    found = Heard(texts=texts, count=heard + len(texts))
    call.record.detail = {"heard": found.count}
    if not texts:
        return call.finish_soon(found.model_dump_json())
    await call.finish(found.model_dump_json(), event=call.event(EventKind.HEARD, count=len(texts)))
