"""Gets a run's outcome to followers who may see it only because they are in its chat.

The platform must confirm that they still are. That cannot happen in the relay's transaction, so the outcome waits
in the follower's row until the platform has said yes or no.
"""

import asyncio
import logging
from functools import partial

from handrail.bot.access.membership import Membership
from handrail.bot.access.visibility import may_see
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.followers import message_to, words_for
from handrail.bot.delivery.payloads import pack
from handrail.bot.delivery.routing import EventRouter
from handrail.bot.wording.layout import note
from handrail.runtime.base.clock import Clock
from handrail.runtime.ids import run_name
from handrail.storage.errors import StorageError
from handrail.storage.records.followers import Follower
from handrail.storage.store import Store
from handrail.storage.tables import events, followers, outbox, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

BATCH = 20
POLL_SECONDS = 1.0
RETRY_AFTER = 30.0


class MemberFollowers:
    def __init__(self, store: Store, clock: Clock, audiences: Audiences, membership: Membership) -> None:
        self._store = store
        self._clock = clock
        self._audiences = audiences
        self._membership = membership
        self._one_at_a_time = asyncio.Lock()

    async def keep_telling(self) -> None:
        while self._membership.platforms:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self.tell()
            except StorageError as error:
                log.error("Waiting for the database: %s", error)

    async def tell(self) -> None:
        """Settles every outcome that is due, or puts it off if the platform does not answer."""
        async with self._one_at_a_time:
            for platform in self._membership.platforms:
                while due := await self._store.read(partial(self._due, platform, self._clock.now())):
                    answers = await asyncio.gather(
                        *(self._membership.is_in_now(each.person, chat) for each, chat in due)
                    )
                    for (follower, chat), is_in in zip(due, answers, strict=True):
                        await self._store.write(partial(self._settle, follower, chat, is_in, self._clock.now()))

    def _due(self, platform: str, now: float, tx: Tx) -> list[tuple[Follower, str]]:
        found = [(each, runs.get(tx, each.run_id).origin) for each in followers.due(tx, platform, now, BATCH)]
        return [(follower, origin.chat if origin else "") for follower, origin in found]

    def _settle(self, follower: Follower, chat: str, is_in: bool | None, now: float, tx: Tx) -> None:
        if is_in is None:
            return followers.put_off(tx, follower, now + RETRY_AFTER)
        run, roles = runs.get(tx, follower.run_id), self._audiences.people.as_of(tx).roles_of(follower.person)
        if not (roles and may_see(tx, run, follower.person, roles, [chat] if is_in else [])):
            followers.remove(tx, run.id, follower.chat, follower.person)
        elif followers.take_due(tx, follower) and (event := events.find(tx, follower.due_event or 0)):
            words = words_for(follower, self._audiences, run, now)
            try:
                card = EventRouter(tx, self._audiences, run, event, now).outcome(words)
            except (ValueError, LookupError, TypeError, ArithmeticError):  # one odd record must not end the service
                log.exception("Cannot word event %d of R%d", event.id, run.id)
                card = note(words("notice.unworded", run=run_name(run.id)))
            outbox.add(tx, message_to(follower, pack(card), now))
