"""Decides what follows when a platform refuses a post: a plainer form, another place, or word that it is missing.

Each step is stored with the post, so that the next attempt waits for a slot and survives a restart like any other.
"""

from dataclasses import dataclass

from handrail.adapters.errors import FileRefused, MessageGone, Refused, ThreadClosed
from handrail.adapters.messages import Card
from handrail.bot.delivery import failure_reports, private_copies
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.parts import in_form, plainer
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording import failed_posts as wording
from handrail.bot.wording.catalogue import Words
from handrail.storage.records.chats import Fallback, Obstacle, OutboxItem, Outgoing, Purpose, Urgency
from handrail.storage.tables import outbox, reviews
from handrail.storage.transaction import Tx

_OF_ITS_PLACE = (Fallback.OUT_OF_THREAD, Fallback.NO_PARENT)


@dataclass(frozen=True)
class RefusedPost:
    item: OutboxItem
    parts: list[Card]
    """All the item's parts. The one refused is the first that has not been sent."""
    reply_to: str
    error: Refused | MessageGone

    @property
    def part(self) -> Card:
        return self.parts[self.item.parts_sent]

    @property
    def is_of_its_place(self) -> bool:
        """No other part would be taken there either."""
        return isinstance(self.error, ThreadClosed | MessageGone)

    @property
    def next_try(self) -> Fallback | None:
        """An unknown error may be about anything, so its text is given every chance."""
        error, is_unknown = self.error, type(self.error) is Refused
        if is_unknown and self.part.files:
            return None
        if isinstance(error, Refused) and error.may_be_about_format and (form := plainer(self.part)):
            return form
        if self.is_of_its_place or is_unknown:
            return Fallback.OUT_OF_THREAD if self.item.thread else Fallback.NO_PARENT if self.reply_to else None
        return None


def try_again(refused: RefusedPost, fallback: Fallback, words: Words, tx: Tx) -> None:
    item = refused.item
    if fallback in _OF_ITS_PLACE:
        outbox.fall_back(tx, item, fallback, thread="", reply_to="")
    else:  # In a plain form, what has been sent may count as more parts.
        sent = in_form(refused.parts[: item.parts_sent], [fallback], words)
        outbox.fall_back(tx, item, fallback, parts_sent=len(sent))


def give_up(tx: Tx, audiences: Audiences, refused: RefusedPost, now: float) -> None:
    """Sends the part in private if that may help, says in its place that it is missing, and reports it."""
    item, part = refused.item, refused.part
    if Fallback.STAND_IN in item.fallbacks:
        return
    file, is_first = part.files[0].name if part.files else "", Fallback.COPIED not in item.fallbacks
    failed = failure_reports.failure(
        item.chat, item.run_id, refused.error, now, Obstacle.FILE if file else Obstacle.MESSAGE
    )
    is_a_review = item.question_id and reviews.asked_by(tx, item.question_id)
    if isinstance(refused.error, FileRefused):
        copied_to = []
    elif file and is_first and not (is_a_review or item.delivers or item.is_of_several_runs or refused.is_of_its_place):
        copied_to = private_copies.of_file(tx, audiences, item, part, now)
    else:  # A review's buttons must come with all its content, and a digest's file is about everyone's runs.
        copied_to = private_copies.of_post(tx, audiences, item, now)
    if (file or is_first) and not (refused.is_of_its_place or item.is_a_reply_to_a_guest):
        if item.to_guest:
            card = wording.stand_in_for_guest(Words(item.language, now), file)
        else:
            card = wording.stand_in(audiences.words_without_a_run(item.language, now), failed, file, copied_to)
        _queue_stand_in(tx, refused, card, now)
    failure_reports.report(tx, audiences, failed, copied_to)


def _queue_stand_in(tx: Tx, refused: RefusedPost, card: Card, now: float) -> None:
    item = refused.item
    stand_in = Outgoing(
        **item.model_dump(include={"chat", "thread", "run_id", "language", "to_guest"}),
        reply_to=refused.reply_to,
        purpose=Purpose.REPLY,
        payload=pack(card),
        created_at=now,
        fallbacks=[Fallback.STAND_IN],
    )
    outbox.add(tx, stand_in, urgency=item.urgency if item.urgency.is_of_guests else Urgency.REQUEST)
