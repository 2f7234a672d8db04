"""Which shared chats a person is in, as their platform confirms it.

This is network work, so it is never done inside a transaction. Whatever is not confirmed counts as a no.
"""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from handrail.adapters.adapter import Adapter, ChecksMembers, ListsChats
from handrail.adapters.errors import ChatGone, ChatMoved, PlatformError, Refused, Throttled
from handrail.adapters.messages import Place
from handrail.bot.access.rates import MessageRate
from handrail.runtime.base.clock import Clock
from handrail.storage.tables import shared_chats
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

TRUSTED_FOR = 60.0
"""How long a platform's answer is used, and so how long someone who has left a chat may still see its runs."""
RETRY_AFTER = 10.0
LONGEST_WAIT = 1.0
"""How long a reply waits for a call, from when the call began. A later answer serves the next message."""
LONGEST_CALL = 10.0
MOST_CHATS = 20
MOST_LISTED = 1000
"""Where one call lists all of a person's chats, they are compared with this many that have runs."""
CALLS_A_MINUTE = 600
CALLS_A_MINUTE_FOR_ONE = 2 * MOST_CHATS
CALLS_AT_ONCE = 60

_ALL_THEIR_CHATS = ""
_WILL_NOT_SAY = frozenset({"?"})
"""The answer of a platform that never says, as for want of a scope. It confirms no chat."""


@dataclass(frozen=True)
class Confirmation:
    chats: frozenset[str] = frozenset()
    is_complete: bool = True
    """False if the platform could not be asked about some chat, or did not answer in time."""


@dataclass(frozen=True)
class _Call:
    answer: asyncio.Task[frozenset[str] | None]
    """The chats that were confirmed, or None if the platform did not say."""
    at: float
    waited_for_until: float
    """By the event loop's clock, as every network timeout is."""

    def is_current(self, now: float) -> bool:
        has_failed = self.answer.done() and self.answer.result() is None
        return 0 <= now - self.at < (RETRY_AFTER if has_failed else TRUSTED_FOR)


class Membership:
    def __init__(self, clock: Clock, adapters: Iterable[Adapter]) -> None:
        self._clock = clock
        self._adapters: dict[str, ListsChats | ChecksMembers] = {
            adapter.platform: adapter for adapter in adapters if isinstance(adapter, ListsChats | ChecksMembers)
        }
        self._calls: OrderedDict[tuple[str, str], _Call] = OrderedDict()
        self._in_flight: set[asyncio.Task[frozenset[str] | None]] = set()
        self._by_platform, self._by_person = MessageRate(CALLS_A_MINUTE), MessageRate(CALLS_A_MINUTE_FOR_ONE)
        self._throttled_until: dict[str, float] = {}
        self._refusals_logged: set[str] = set()

    @property
    def platforms(self) -> list[str]:
        """Those that can confirm who is in a chat."""
        return list(self._adapters)

    def likely_chats(self, tx: Tx, person: str) -> list[str]:
        """Returns the chats worth asking about: those where they were seen, then those with the latest runs."""
        platform = Place(person).platform
        if platform not in self._adapters:
            return []
        most = MOST_LISTED if isinstance(self._adapters[platform], ListsChats) else MOST_CHATS
        found = shared_chats.visited_by(tx, person, MOST_CHATS * 3 // 4) + shared_chats.latest(tx, platform, most)
        return list(dict.fromkeys(found))[:most]

    def knows(self, person: str, chats: Sequence[str]) -> bool:
        """Whether `confirm` would return at once."""
        calls = (self._current(key) for key in self._keys(person, chats))
        return all(call and not self._wait_for(call) for call in calls)

    async def confirm(self, person: str, chats: Sequence[str]) -> Confirmation:
        """Returns the first `MOST_CHATS` of these that the person is in. It takes at most `LONGEST_WAIT`."""
        calls = [self._current(key) or self._begin(key) for key in self._keys(person, chats)]
        if pending := [call for call in calls if call and self._wait_for(call)]:
            await asyncio.wait([call.answer for call in pending], timeout=max(map(self._wait_for, pending)))
        answers = [call.answer.result() if call and call.answer.done() else None for call in calls]
        confirmed = frozenset[str]().union(*filter(None, answers))
        return Confirmation(frozenset([chat for chat in chats if chat in confirmed][:MOST_CHATS]), None not in answers)

    async def is_in_now(self, person: str, chat: str) -> bool | None:
        """Asks afresh, and waits as long as a call may take. Returns None if the platform did not say."""
        if not (keys := self._keys(person, [chat])):
            return False
        answer = await asyncio.shield(call.answer) if (call := self._begin(keys[0])) else None
        return None if answer is None else chat in answer

    async def may_be_absent(self, person: str, chat: str) -> bool:
        """Whether the platform says that they are not in the chat, or should be able to say and does not answer."""
        if not (keys := self._keys(person, [chat])):
            return False
        answer = await asyncio.shield(call.answer) if (call := self._current(keys[0]) or self._begin(keys[0])) else None
        return answer is not _WILL_NOT_SAY and chat not in (answer or ())

    async def aclose(self) -> None:
        self._calls.clear()
        for task in self._in_flight:
            task.cancel()
        await asyncio.gather(*self._in_flight, return_exceptions=True)

    def _keys(self, person: str, chats: Sequence[str]) -> list[tuple[str, str]]:
        """Returns one key for each call that it takes."""
        platform = Place(person).platform
        adapter, own = self._adapters.get(platform), [chat for chat in chats if chat.startswith(f"{platform}:")]
        if not (adapter and own):
            return []
        return [(person, chat) for chat in ([_ALL_THEIR_CHATS] if isinstance(adapter, ListsChats) else own)]

    def _current(self, key: tuple[str, str]) -> _Call | None:
        call = self._calls.get(key)
        return call if call and call.is_current(self._clock.now()) else None

    @staticmethod
    def _wait_for(call: _Call) -> float:
        return 0 if call.answer.done() else max(call.waited_for_until - asyncio.get_running_loop().time(), 0)

    def _begin(self, key: tuple[str, str]) -> _Call | None:
        """Returns None if the call would be over a limit."""
        (person, chat), now = key, self._clock.now()
        platform = Place(person).platform
        while self._calls and not next(iter(self._calls.values())).is_current(now):
            self._calls.popitem(last=False)
        if now < self._throttled_until.get(platform, 0) or len(self._in_flight) >= CALLS_AT_ONCE:
            return None
        if not (self._by_person.admit(person, now) and self._by_platform.admit(platform, now)):
            return None
        answer = asyncio.create_task(self._ask(person, chat))
        self._in_flight.add(answer)
        answer.add_done_callback(self._in_flight.discard)
        self._calls[key] = _Call(answer, now, asyncio.get_running_loop().time() + LONGEST_WAIT)
        self._calls.move_to_end(key)
        return self._calls[key]

    async def _ask(self, person: str, chat: str) -> frozenset[str] | None:
        platform = Place(person).platform
        adapter = self._adapters[platform]
        try:
            async with asyncio.timeout(LONGEST_CALL):
                if isinstance(adapter, ListsChats):
                    return frozenset(await adapter.chats_of(person))
                return frozenset([chat] if await adapter.is_member(person, chat) else [])
        except (ChatGone, ChatMoved):
            return frozenset()
        except Refused as error:
            if platform not in self._refusals_logged:
                self._refusals_logged.add(platform)
                log.warning(
                    "%s will not say who is in a chat, so its runs cannot be seen in private: %s", platform, error
                )
            return _WILL_NOT_SAY
        except Throttled as error:
            self._throttled_until[platform] = self._clock.now() + error.retry_after
        except (PlatformError, TimeoutError) as error:
            log.warning("Cannot confirm which chats %s is in: %s", person, str(error) or "no answer")
        except Exception:  # A fault in an adapter must not cost the person their reply.
            log.exception("Cannot confirm which chats %s is in", person)
        return None
