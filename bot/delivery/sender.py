"""Makes one attempt at one call to a platform, and records how it went."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial

from handrail.adapters.adapter import Adapter
from handrail.adapters.errors import MessageGone, PlatformError, Refused, Uncertain
from handrail.adapters.messages import Card, Place, Text
from handrail.bot.access.guest_view import view_of
from handrail.bot.delivery import delivery_reports, guests, settling
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.copies import copies_to_edit, updated_card
from handrail.bot.delivery.event_messages import new_card
from handrail.bot.delivery.payloads import pack, unpack
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.guests import card as guest_card
from handrail.bot.wording.layout import note
from handrail.bot.wording.mentions import without_mentions
from handrail.bot.wording.status import run_card, title
from handrail.runtime.base.clock import Clock
from handrail.runtime.base.threads import in_thread
from handrail.runtime.ids import run_name
from handrail.runtime.status import summarise
from handrail.storage.blobs import Altered
from handrail.storage.errors import InUse
from handrail.storage.records.chats import MessageLink, OutboxItem, Purpose, RunCard, Urgency
from handrail.storage.store import Store
from handrail.storage.tables import cards, message_links, outbox, reviews, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

LATE_AFTER = 60.0
LINKED_RUNS = 20
"""A reply to a digest is taken to be about this many of its runs, which include all those that its text names."""


class Sender:
    """Posts and edits messages on one platform. It raises the adapter's error when the caller should try again."""

    def __init__(self, store: Store, clock: Clock, audiences: Audiences, adapter: Adapter) -> None:
        self.adapter = adapter
        self.untried: set[str] = set()
        """The keys of replies that this process has queued and knows it has not sent, even if marked as attempted."""
        self._store = store
        self._clock = clock
        self._audiences = audiences

    async def post_next_part(self, item: OutboxItem) -> None:
        if item.purpose is Purpose.EDIT:
            await self._edit(Place(item.chat, item.thread), item.ref, unpack(item.payload)[0])
            return await self._store.write(partial(outbox.remove, item=item))
        if item.purpose in (Purpose.QUESTION_ENDED, Purpose.UPDATE):
            return await self._edit_next_copy(item)
        card = None
        if item.run_id and item.purpose is not Purpose.REPLY:
            card = await self._store.quick_read(partial(cards.find, run_id=item.run_id))
        if item.purpose is Purpose.CARD and card:
            _, content = await self._store.read(partial(self._word_card, card))
            parts = [replace(self._as_one_message(content), silent=not item.to_guest)]
            card.shown_digest = "" if item.attempted_at else _digest(content)
        else:
            parts = [part for whole in unpack(item.payload) for part in self.adapter.split(whole)]
        if item.parts_sent >= len(parts):
            return await self._store.write(partial(outbox.remove, item=item))
        is_follow_up = card is not None and card.chat == item.chat and item.purpose is Purpose.NOTICE
        is_follow_up &= not item.to_guest  # A guest's card is replaced as the run goes on.
        reply_to = (card.ref if card and is_follow_up else "") or item.reply_to
        if item.under:
            parents = await self._store.read(partial(message_links.of_question, chat=item.chat, question_id=item.under))
            begins_the_thread = item.under == item.question_id
            reply_to = parents[0].ref if parents else "" if begins_the_thread else reply_to
        shown_at, part = self._clock.now(), parts[item.parts_sent]
        if item.urgency is Urgency.FILE and item.run_id:
            # It does not follow its run's message, and other runs' files may have the same name.
            part = replace(part, title=await self._store.read(partial(_title_of, item.run_id)))
        instead = None
        try:
            part = await self._with_content(part)
        except Altered as error:
            log.error("A file was not posted in %s: %s", item.chat, error)
            words = Words(item.language, shown_at)
            instead = note(words("file.not_posted", file=error.path.name, found=words(f"found.{error.found}")))
        ref = None if instead and _is_a_reply_to_a_guest(item) else await self._send(item, instead or part, reply_to)

        def confirm(tx: Tx) -> None:
            _advance(tx, item, len(parts))
            if item.delivers:
                is_last, is_posted = item.parts_sent == len(parts) - 1, ref is not None and not instead
                file = part.files[0].name if part.files else ""
                delivery_reports.after_part(
                    tx, item, self._clock.now(), is_last=is_last, is_posted=is_posted, file=file
                )
            if (instead or ref is None) and item.parts_sent < len(parts) - 1:
                self._withhold_review(tx, item)
            later = parts[item.parts_sent + 1 :]
            # A platform may give an upload no id to link, so a relayed message is linked by its words as well.
            is_relayed = item.under not in (None, item.question_id) and all(each.files for each in later)
            asked_by = item.question_id if is_relayed or not later else None
            # Retention may have deleted a digest's run while the digest waited.
            about = (
                [item.run_id] if item.run_id else [each for each in item.covers[:LINKED_RUNS] if runs.find(tx, each)]
            )
            for run_id in about if ref else ():
                link = MessageLink(
                    chat=item.chat, thread=item.thread, ref=ref or "", run_id=run_id, question_id=asked_by, at=shown_at
                )
                message_links.add(tx, link)
            if ref and part.buttons and not (instead or asked_by or item.purpose is Purpose.CARD):
                settling.note_posted(tx, self._audiences, item, ref, part, shown_at)
            if ref and card and item.purpose is Purpose.CARD:
                # A copy from before a crash may show an older state, so it is left stale.
                shown = {"ref": ref, "revision": card.revision - (item.attempted_at is not None)}
                cards.mark_shown(tx, card.model_copy(update=shown), self._clock.now())

        await self._store.write(confirm)

    async def refresh(self, card: RunCard) -> bool:
        """Brings a card up to date. Returns whether that took a call to the platform."""

        def read(tx: Tx) -> tuple[Place, Card, bool]:
            return *self._word_card(card, tx), guests.may_get_a_new_card(tx, card.run_id)

        place, content, is_left_alone = await self._store.read(read)
        digest = card.shown_digest if is_left_alone else _digest(content)
        has_changed = digest != card.shown_digest
        try:
            if has_changed:
                await self.adapter.edit(place, card.ref, self._as_one_message(content))
        except MessageGone:
            await self._store.write(partial(self.replace_card, card.run_id))
            return True
        except Refused as error:
            log.error("%s refused an edit to the card of R%d: %s", place.chat, card.run_id, error)
        except Uncertain:
            await self._store.write(partial(cards.forget_content, run_id=card.run_id))
            raise
        card.shown_digest = digest
        await self._store.write(partial(cards.mark_shown, card=card, now=self._clock.now()))
        return has_changed

    def replace_card(self, run_id: int, tx: Tx) -> None:
        run = runs.get(tx, run_id)
        cards.forget_message(tx, run_id)
        if run.guest_origin:
            return guests.release_card(tx, run, self._audiences.words_for_guest(run, self._clock.now()))
        [place] = self._audiences.of_run(run)
        outbox.add(tx, new_card(run, self._audiences.words(run, place, self._clock.now())))

    async def _with_content(self, part: Card) -> Card:
        """Loads a stored file into the message just before it is sent. Raises `Altered` if the file has changed."""
        if not part.files or not (file := part.files[0]).sha256:
            return part
        content = await in_thread(self._store.files.read, file.sha256, file.name)
        return replace(part, files=(replace(file, content=content),))

    def _withhold_review(self, tx: Tx, item: OutboxItem) -> None:
        """Replaces the rest of a review with a note, so that nobody gets buttons for content that is incomplete."""
        if item.question_id and (review := reviews.asked_by(tx, item.question_id)):
            text = Words(item.language, self._clock.now())("review.not_whole", run=run_name(review.run_id))
            outbox.update(tx, item, payload=pack(note(text)), parts_sent=0, question_id=None, key=f"{item.key}-cut")

    async def _send(self, item: OutboxItem, part: Card, reply_to: str) -> str | None:
        """Sends one part, and returns the message's ref, or None if the platform refused it."""
        place, key = Place(item.chat, item.thread), f"{item.key}-{item.parts_sent}"
        words = Words(item.language, self._clock.now())
        labels = []
        may_have_landed = item.attempted_at is not None and item.key not in self.untried
        self.untried.discard(item.key)
        if item.attempted_at is None:
            if not await self._store.write(partial(outbox.begin_attempt, item=item, now=words.now)):
                raise InUse("another gateway is posting there")
        elif may_have_landed:
            try:
                ref = await self.adapter.find(place, part, key=key, reply_to=reply_to, since=item.attempted_at)
                if ref is not None:
                    return ref
            except Refused:
                labels.append(words("notice.repeat"))
        # "Running for 3 s" must not pass for news after an outage.
        if item.purpose is not Purpose.CARD and not item.parts_sent and words.now - item.created_at > LATE_AFTER:
            labels.append(words("notice.late", ago=words.ago(item.created_at)))
        labelled = replace(part, body=(*part.body, Text(words.sentences(*labels)))) if labels else part
        try:
            return await self.adapter.send(place, labelled, key=key, reply_to=reply_to)
        except (Refused, MessageGone) as error:
            log.error("%s refused a message: %s", item.chat, error)
            with suppress(PlatformError):
                if not _is_a_reply_to_a_guest(item):
                    await self.adapter.send(place, note(words("notice.refused")), key=key, reply_to=reply_to)
            return None
        except PlatformError as error:
            if not may_have_landed and not isinstance(error, Uncertain):
                await self._store.write(partial(outbox.update, item=item, attempted_at=None))
            raise

    async def _edit_next_copy(self, item: OutboxItem) -> None:
        copies = await self._store.read(partial(copies_to_edit, item))
        if item.parts_sent < len(copies):
            copy = copies[item.parts_sent]
            word = partial(updated_card, self._audiences, copy, item.after_event, self._clock.now())
            if content := unpack(item.payload)[0] if item.payload else await self._store.read(word):
                await self._edit(Place(copy.chat, copy.thread), copy.ref, content)
        await self._store.write(lambda tx: _advance(tx, item, len(copies)))

    async def _edit(self, place: Place, ref: str, content: Card) -> None:
        with suppress(MessageGone, Refused):  # a press of a settled button is refused, so leaving it is harmless
            await self.adapter.edit(place, ref, self._as_one_message(without_mentions(content)))

    def _word_card(self, card: RunCard, tx: Tx) -> tuple[Place, Card]:
        run, now = runs.get(tx, card.run_id), self._clock.now()
        if origin := run.guest_origin:
            words = self._audiences.words_for_guest(run, now)
            return Place(origin.chat, origin.thread), guest_card(words, view_of(tx, run))
        [place] = self._audiences.of_run(run)
        summary = summarise(tx, run, now)
        card.refresh_at = summary.estimate.valid_until if summary.estimate else None
        return place, run_card(self._audiences.words(run, place, now), summary)

    def _as_one_message(self, content: Card) -> Card:
        return replace(self.adapter.split(content)[0], buttons=content.buttons)


def _is_a_reply_to_a_guest(item: OutboxItem) -> bool:
    """If it fails, its writer is told. The guest could do nothing about it."""
    return item.to_guest and item.delivers is not None


def _title_of(run_id: int, tx: Tx) -> str:
    return title(summarise(tx, runs.get(tx, run_id)), 60)


def _advance(tx: Tx, item: OutboxItem, parts: int) -> None:
    if item.parts_sent + 1 >= parts:
        outbox.remove(tx, item)
    else:
        outbox.update(tx, item, parts_sent=item.parts_sent + 1, attempted_at=None)


def _digest(content: Card) -> str:
    return hashlib.sha256(pack(content).encode()).hexdigest()[:16]
