"""Makes one edit of a posted message. If the platform will not have it, the new text is posted instead."""

import logging
from functools import partial

from handrail.adapters.adapter import Adapter
from handrail.adapters.errors import MessageGone, NotEditable, Refused, ThreadClosed, Uncertain
from handrail.adapters.messages import Card, Place
from handrail.bot.delivery import failure_reports, guests, run_cards
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.copies import copies_to_edit, updated_card
from handrail.bot.delivery.event_messages import outgoing
from handrail.bot.delivery.parts import as_one_message, plainer
from handrail.bot.delivery.payloads import pack, unpack
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.mentions import without_mentions
from handrail.runtime.base.clock import Clock
from handrail.storage.records.chats import Fallback, Obstacle, OutboxItem, Purpose, RunCard, Urgency
from handrail.storage.records.runs import State
from handrail.storage.store import Store
from handrail.storage.tables import cards, outbox, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

NEW_CARD_AFTER = 60.0
"""Where no edit is taken, a run that is going gets a new card only this often, or its progress would fill the chat."""


class Editor:
    """Edits messages on one platform. It raises the adapter's error when the caller should try again."""

    def __init__(self, store: Store, clock: Clock, audiences: Audiences, adapter: Adapter) -> None:
        self._adapter = adapter
        self._store = store
        self._clock = clock
        self._audiences = audiences

    async def edit_next(self, item: OutboxItem) -> None:
        """Edits the item's one message, or the next of its copies."""
        if item.purpose is Purpose.EDIT:
            return await self._edit(item, Place(item.chat, item.thread), item.ref, unpack(item.payload)[0], 1)
        copies = await self._store.read(partial(copies_to_edit, item))
        if item.parts_sent < len(copies):
            copy = copies[item.parts_sent]
            word = partial(updated_card, self._audiences, copy, item.after_event, self._clock.now())
            if content := unpack(item.payload)[0] if item.payload else await self._store.read(word):
                return await self._edit(item, Place(copy.chat, copy.thread), copy.ref, content, len(copies))
        await self._store.write(partial(outbox.advance, item=item, parts=len(copies)))

    async def refresh(self, card: RunCard) -> bool:
        """Brings a run's card up to date. Returns whether that took a call to the platform."""

        def read(tx: Tx) -> tuple[Place, Card, bool]:
            place, content = run_cards.worded(self._audiences, card, self._clock.now(), tx)
            return place, content, guests.may_get_a_new_card(tx, card.run_id)

        place, content, is_left_alone = await self._store.read(read)
        digest = card.shown_digest if is_left_alone else run_cards.digest(content)
        has_changed = digest != card.shown_digest
        try:
            if has_changed:
                await self._in_any_form(place, card.ref, content)
        except (MessageGone, Refused) as error:
            await self._store.write(partial(self._replace_card, card, error))
            return True
        except Uncertain:
            await self._store.write(partial(cards.forget_content, run_id=card.run_id))
            raise
        card.shown_digest = digest
        await self._store.write(partial(cards.mark_shown, card=card, now=self._clock.now()))
        return has_changed

    async def _edit(self, item: OutboxItem, place: Place, ref: str, content: Card, edits: int) -> None:
        content, refused = without_mentions(content), None
        try:
            await self._in_any_form(place, ref, content)
        except MessageGone:
            log.info("A message in %s has been deleted, and so needs no edit", place.chat)
        except Refused as error:
            refused = error

        def confirm(tx: Tx) -> None:
            outbox.advance(tx, item, edits)
            if refused:
                self._queue_correction(tx, item, place, ref, content)
                self._report(tx, place.chat, item.run_id, refused)

        await self._store.write(confirm)

    async def _in_any_form(self, place: Place, ref: str, content: Card) -> None:
        fallbacks: list[Fallback] = []
        while True:
            message = as_one_message(self._adapter, content, fallbacks, self._words_for(content))
            try:
                return await self._adapter.edit(place, ref, message)
            except Refused as error:
                log.warning("%s refused an edit: %s", place.chat, error)
                if not (error.may_be_about_format and (form := plainer(message))):
                    raise
                fallbacks.append(form)

    def _words_for(self, content: Card) -> Words:
        """Only buttons are put into words here, and their data begins with their language."""
        language = content.buttons[0].data.split()[0] if content.buttons else self._audiences.language
        return Words(language, self._clock.now())

    def _replace_card(self, card: RunCard, error: MessageGone | Refused, tx: Tx) -> None:
        now = self._clock.now()
        if isinstance(error, MessageGone):
            return run_cards.post_again(tx, self._audiences, card.run_id, now)
        self._report(tx, card.chat, card.run_id, error)
        due_at = card.shown_at + NEW_CARD_AFTER
        if now < due_at and runs.get(tx, card.run_id).state is State.RUNNING:
            return cards.mark_shown(tx, card.model_copy(update={"refresh_at": due_at}), card.shown_at)
        run_cards.post_again(tx, self._audiences, card.run_id, now, Fallback.CORRECTION)

    def _queue_correction(self, tx: Tx, item: OutboxItem, place: Place, ref: str, content: Card) -> None:
        """It is no copy of the question, or each refused update would double the copies."""
        now, is_for_a_guest = self._clock.now(), item.urgency is Urgency.GUEST_EDIT
        run, words = runs.find(tx, item.run_id) if item.run_id else None, Words(item.language, now)
        if run and item.purpose is Purpose.UPDATE:
            words = (
                self._audiences.words_for_guest(run, now) if is_for_a_guest else self._audiences.words(run, place, now)
            )
        about = {"purpose": Purpose.REPLY, "reply_to": ref, "to_guest": is_for_a_guest}
        correction = outgoing(run, place, words, pack(content), fallbacks=[Fallback.CORRECTION], **about)
        outbox.add(tx, correction, urgency=Urgency.GUEST if is_for_a_guest else Urgency.CONTROL)

    def _report(self, tx: Tx, chat: str, run_id: int | None, error: Refused) -> None:
        if not isinstance(error, NotEditable | ThreadClosed):  # These are a chat's own rules, and leave nothing to fix.
            failed = failure_reports.failure(chat, run_id, error, self._clock.now(), Obstacle.EDIT)
            failure_reports.report(tx, self._audiences, failed)
