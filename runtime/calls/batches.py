"""`run.each`. The batch itself is not recorded: its items' calls are, under names of their own."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from handrail.runtime.base.tracebacks import free_locals
from handrail.runtime.errors import Close, StepFailed
from handrail.runtime.failures import describe_error, failure_behind
from handrail.runtime.replay.context import Mode
from handrail.runtime.replay.execution import Execution
from handrail.runtime.values.digests import digest_of
from handrail.storage.blobs import Altered
from handrail.storage.records.runs import Batch

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_KEY_CHARACTERS = 80
FAILED_KEYS_KEPT = 5
REOPENED_AT_ONCE = 200
COUNTS_RECORDED_WITHIN = 0.25


@dataclass(frozen=True, slots=True)
class Outcome(Generic[Item, Result]):
    """How one item of a batch ended."""

    item: Item
    key: str
    result: Result | None = None
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.error is None


def keyed(name: str, items: Iterable[Item], key: Callable[[Item], Any]) -> dict[str, Item]:
    """Returns the items by key. Raises, before anything has started, if two items could be taken for each other."""
    if isinstance(items, str | bytes):
        raise TypeError(f"The items of {name!r} must be a list, not one piece of text.")
    found: dict[str, Item] = {}
    for item in items:
        text = str(key(item))
        if " object at 0x" in text:
            raise TypeError(f"An item of {name!r} has no key that lasts a restart. Pass key=, such as its id.")
        if len(text) > MAX_KEY_CHARACTERS or not text.isprintable() or "]/" in text:
            start = "".join(filter(str.isprintable, text[: MAX_KEY_CHARACTERS // 2])).replace("]/", "")
            text = f"{start}…{digest_of(text)[:12]}"
        if text in found:
            raise ValueError(f"Two items of {name!r} have the key {text!r}. Remove one, or pass another key=.")
        found[text] = item
    return dict(sorted(found.items())) if isinstance(items, set | frozenset) else found


class BatchCall(Generic[Item, Result]):
    def __init__(
        self,
        execution: Execution,
        name: str,
        items: dict[str, Item],
        do_item: Callable[[str, Item, Callable[[], None]], Awaitable[Result]],
        max_failures: int,
    ) -> None:
        """`do_item` is given a key, its item, and what to call when the item first has something on record."""
        self._execution = execution
        self._items = items
        self._left = iter(items)
        self._do_item = do_item
        self._max_failures = max_failures
        self._counts = Batch(name=name, total=len(items))
        self._outcomes: dict[str, Outcome[Item, Result]] = {}
        self._failures: list[StepFailed] = []
        self._fatal_error: BaseException | None = None
        self._fates: dict[str, str] = {}
        if execution.context.mode is not Mode.LIVE and "]/" not in name:
            execution.context.batches[name] = self._fates = dict.fromkeys(items, "untouched")

    async def run(self, limit: int) -> list[Outcome[Item, Result]]:
        execution, tracker = self._execution, self._execution.context.tracker
        tracker.batch_started(self._counts)
        execution.touch(within=COUNTS_RECORDED_WITHIN)
        side_by_side = min(limit, len(self._items))
        await asyncio.gather(*(self._work(side_by_side) for _ in range(side_by_side)))
        await execution.require_open()
        tracker.batch_ended(self._counts, succeeded=self._fatal_error is None)
        if self._fatal_error:
            if failure := failure_behind(self._fatal_error):
                failure._others = [(other.name, other._occurrence) for other in self._failures[:REOPENED_AT_ONCE]]
            raise self._fatal_error
        return [self._outcomes[key] for key in self._items]

    async def _work(self, side_by_side: int) -> None:
        while self._fatal_error is None and (key := next(self._left, None)) is not None:
            await self._do(key)
            self._execution.context.tracker.stopwatch.item_ended(self._counts, side_by_side)
            self._execution.touch(within=COUNTS_RECORDED_WITHIN)

    async def _do(self, key: str) -> None:
        counts, item, has_begun = self._counts, self._items[key], False

        def begin() -> None:
            nonlocal has_begun
            if not has_begun:
                counts.begun, self._fates[key], has_begun = counts.begun + 1, "begun", True

        try:
            outcome = Outcome(item, key, await self._do_item(key, item, begin))
        except (Close, Altered) as error:  # these errors are about the run, not the item
            self._fatal_error = error
            return
        except (Exception, SystemExit) as error:  # an item that exits has failed, like any other
            await self._execution.require_open()
            outcome = self._failed(key, error)
        else:
            await self._execution.require_open()  # an item that swallowed its cancellation has not ended
            counts.done += 1
        counts.begun -= has_begun
        has_begun = True
        self._outcomes[key], self._fates[key] = outcome, "done" if outcome.ok else "failed"

    def _failed(self, key: str, error: BaseException) -> Outcome[Item, Any]:
        free_locals(error)
        counts = self._counts
        counts.failed += 1
        counts.failed_keys = [*counts.failed_keys, key][:FAILED_KEYS_KEPT]
        if counts.failed > self._max_failures:
            self._fatal_error = self._fatal_error or error
        if failure := failure_behind(error):
            self._failures.append(failure)
        described = vars(error) if isinstance(error, StepFailed) else describe_error(error)
        return Outcome(self._items[key], key, error=f"{described['type']}: {described['message']}")
