"""Makes one attempt to post one message, and records how it went."""

import logging
from dataclasses import replace
from functools import partial

from handrail.adapters.adapter import Adapter
from handrail.adapters.errors import MessageGone, PlatformError, Refused, Uncertain
from handrail.adapters.messages import Card, Place, Text
from handrail.bot.delivery import delivery_reports, fallbacks, run_cards, settling
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.parts import as_one_message, in_form
from handrail.bot.delivery.payloads import pack, unpack
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note
from handrail.bot.wording.status import title
from handrail.runtime.base.clock import Clock
from handrail.runtime.base.threads import in_thread
from handrail.runtime.ids import run_name
from handrail.runtime.status import summarise
from handrail.storage.blobs import Altered
from handrail.storage.errors import InUse
from handrail.storage.records.chats import Fallback, MessageLink, OutboxItem, Purpose, RunCard, Urgency
from handrail.storage.records.events import EventKind
from handrail.storage.store import Store
from handrail.storage.tables import cards, message_links, outbox, reviews, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

LATE_AFTER = 60.0
LINKED_RUNS = 20
"""A reply to a digest is taken to be about this many of its runs, which include all those that its text names."""


class Sender:
    """Posts messages on one platform. It raises the adapter's error when the caller should try again."""

    def __init__(self, store: Store, clock: Clock, audiences: Audiences, adapter: Adapter) -> None:
        self.adapter = adapter
        self.untried: set[str] = set()
        """The keys of replies that this process has queued and knows it has not sent, even if marked as attempted."""
        self._store = store
        self._clock = clock
        self._audiences = audiences

    async def post_next_part(self, item: OutboxItem) -> None:
        card, words = None, self._audiences.words_without_a_run(item.language, self._clock.now())
        if item.run_id and item.purpose is not Purpose.REPLY:
            card = await self._store.quick_read(partial(cards.find, run_id=item.run_id))
        parts = await self._parts(item, card, words)
        if item.parts_sent >= len(parts):
            return await self._store.write(partial(outbox.remove, item=item))
        reply_to, part = await self._store.quick_read(partial(_parent, item, card)), parts[item.parts_sent]
        if item.urgency is Urgency.FILE and item.run_id and part.files:
            # It does not follow its run's message, and other runs' files may have the same name.
            part = replace(part, title=await self._store.read(partial(_title_of, item.run_id)))
        shown_at, instead = self._clock.now(), None
        try:
            part = await self._with_content(part)
        except Altered as error:
            log.error("A file was not posted in %s: %s", item.chat, error)
            instead = note(words("file.not_posted", file=error.path.name, found=words(f"found.{error.found}")))
        try:
            ref = "" if instead and item.is_a_reply_to_a_guest else await self._send(item, instead or part, reply_to)
        except (Refused, MessageGone) as error:
            return await self._fall_back(fallbacks.RefusedPost(item, parts, reply_to, error), words)

        def confirm(tx: Tx) -> None:
            self._advance(tx, item, parts, is_posted=not instead)
            if not ref:
                return
            asked_by = _link(tx, item, ref, parts[item.parts_sent + 1 :], shown_at)
            if asked_by and item.run_id and item.kind is EventKind.PACKAGE_UNDELIVERED:
                cards.mark_stale(tx, item.run_id)  # A guest's card says that no operator has been reached.
            if card and item.purpose is Purpose.CARD:
                # A copy from before a crash may show an older state, so it is left stale.
                shown = {"ref": ref, "revision": card.revision - (item.attempted_at is not None)}
                cards.mark_shown(tx, card.model_copy(update=shown), self._clock.now())
                if card.chat != item.chat:
                    cards.note_chat(tx, card.run_id, item.chat)
            elif part.buttons and not (instead or asked_by):
                settling.note_posted(tx, self._audiences, item, ref, part, shown_at)

        await self._store.write(confirm)

    async def _parts(self, item: OutboxItem, card: RunCard | None, words: Words) -> list[Card]:
        if item.purpose is Purpose.CARD and card:
            _, content = await self._store.read(partial(run_cards.worded, self._audiences, card, words.now))
            card.shown_digest = "" if item.attempted_at else run_cards.digest(content)
            return [replace(as_one_message(self.adapter, content, item.fallbacks, words), silent=not item.to_guest)]
        parts = (part for whole in unpack(item.payload) for part in self.adapter.split(whole))
        return in_form(parts, item.fallbacks, words)

    async def _with_content(self, part: Card) -> Card:
        """Loads a stored file into the message just before it is sent. Raises `Altered` if the file has changed."""
        if not part.files or not (file := part.files[0]).sha256:
            return part
        content = await in_thread(self._store.files.read, file.sha256, file.name)
        return replace(part, files=(replace(file, content=content),))

    async def _send(self, item: OutboxItem, part: Card, reply_to: str) -> str:
        """Sends one part, and returns the message's ref."""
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
            except (Refused, MessageGone):
                labels.append(words("notice.repeat"))
        if Fallback.CORRECTION in item.fallbacks and not item.parts_sent:
            labels.append(words("failed_post.correction"))
        # "Running for 3 s" must not pass for news after an outage.
        if item.purpose is not Purpose.CARD and not item.parts_sent and words.now - item.created_at > LATE_AFTER:
            labels.append(words("notice.late", ago=words.ago(item.created_at)))
        labelled = replace(part, body=(*part.body, Text(words.sentences(*labels)))) if labels else part
        try:
            return await self.adapter.send(place, labelled, key=key, reply_to=reply_to)
        except PlatformError as error:
            if not may_have_landed and not isinstance(error, Uncertain):
                await self._store.write(partial(outbox.update, item=item, attempted_at=None))
            raise

    async def _fall_back(self, refused: fallbacks.RefusedPost, words: Words) -> None:
        chat = refused.item.chat
        if fallback := refused.next_try:
            log.warning("%s refused a message, which will be tried again (%s): %s", chat, fallback, refused.error)
            return await self._store.write(partial(fallbacks.try_again, refused, fallback, words))
        log.error("%s refused a message: %s", chat, refused.error)
        await self._audiences.chat_names.look_up(self.adapter, chat, words.now)

        def give_up(tx: Tx) -> None:
            # The write may be run again, so what is decided in it must not change the item that it began with.
            fresh = replace(refused, item=refused.item.model_copy())
            fallbacks.give_up(tx, self._audiences, fresh, self._clock.now())
            self._advance(tx, fresh.item, fresh.parts, is_posted=False)
            if refused.is_of_its_place:
                outbox.remove(tx, fresh.item)

        await self._store.write(give_up)

    def _advance(self, tx: Tx, item: OutboxItem, parts: list[Card], *, is_posted: bool) -> None:
        part, is_last, now = parts[item.parts_sent], item.parts_sent == len(parts) - 1, self._clock.now()
        outbox.advance(tx, item, len(parts))
        if item.delivers:
            file = part.files[0].name if part.files else ""
            delivery_reports.after_part(tx, item, now, is_last=is_last, is_posted=is_posted, file=file)
        if not (is_posted or is_last) and item.question_id and (review := reviews.asked_by(tx, item.question_id)):
            # The rest of the review gives way to a note, so that nobody gets buttons for content that is incomplete.
            text = Words(item.language, now)("review.not_whole", run=run_name(review.run_id))
            outbox.update(tx, item, payload=pack(note(text)), parts_sent=0, question_id=None, key=f"{item.key}-cut")


def _parent(item: OutboxItem, card: RunCard | None, tx: Tx) -> str:
    """Returns the message that the post is to follow, if any. It must be in the post's own topic."""
    if Fallback.NO_PARENT in item.fallbacks:
        return ""
    has_left_its_thread = Fallback.OUT_OF_THREAD in item.fallbacks

    def first(links: list[MessageLink]) -> str:
        may_be_anywhere = not (item.thread or has_left_its_thread)
        return next((it.ref for it in links if not it.is_former and (may_be_anywhere or it.thread == item.thread)), "")

    if item.under:
        parent = first(message_links.of_question(tx, item.chat, item.under))
        if parent or item.under == item.question_id:
            return parent
    # A guest's card is replaced as the run goes on.
    if card and card.ref and card.chat == item.chat and item.purpose is Purpose.NOTICE and not item.to_guest:
        return first(message_links.of_message(tx, card.chat, card.ref, 1)) or item.reply_to
    return item.reply_to


def _link(tx: Tx, item: OutboxItem, ref: str, later: list[Card], at: float) -> int | None:
    """Ties the message to its runs. Returns the question that it is a copy of, if it is the part that counts as one."""
    # A platform may give an upload no id to link, so a relayed message is linked by its words as well.
    is_relayed = item.under not in (None, item.question_id) and all(each.files for each in later)
    asked_by = item.question_id if is_relayed or not later else None
    where = {"chat": item.chat, "thread": item.thread, "ref": ref}
    # Retention may have deleted a digest's run while the digest waited.
    for run_id in [item.run_id] if item.run_id else [each for each in item.covers[:LINKED_RUNS] if runs.find(tx, each)]:
        told_of = item.after_event if item.kind else None
        message_links.add(tx, MessageLink(**where, run_id=run_id, question_id=asked_by, at=at, after_event=told_of))
    return asked_by


def _title_of(run_id: int, tx: Tx) -> str:
    return title(summarise(tx, runs.get(tx, run_id)), 60)
