"""Records what a chat has refused, and tells the operators.

They hear of each obstacle in each chat once a day. An alert that is itself refused is reported like any other post, so
that limit is also what ends a chain of them.
"""

from collections.abc import Sequence

from handrail.adapters import errors
from handrail.adapters.messages import Place
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.event_messages import outgoing
from handrail.bot.delivery.payloads import pack
from handrail.bot.delivery.private_copies import reader_of
from handrail.bot.delivery.recipients import MOST_CALLED
from handrail.bot.wording import failed_posts as wording
from handrail.bot.wording.catalogue import clip
from handrail.runtime.roles import OPERATOR
from handrail.storage.records.chats import FailedPosts, Obstacle
from handrail.storage.tables import failed_posts, outbox, runs
from handrail.storage.transaction import Tx

HOUR, DAY = 3600.0, 86_400.0
ALERTS_AN_HOUR = 10

_OBSTACLES = {
    errors.ChatReadOnly: Obstacle.READ_ONLY,
    errors.ChatGone: Obstacle.GONE,
    errors.ThreadClosed: Obstacle.CLOSED,
    errors.NoFilesHere: Obstacle.NO_FILES,
    errors.FileTooLarge: Obstacle.FILE_SIZE,
    errors.FileRefused: Obstacle.FILE,
}


def failure(
    chat: str, run_id: int | None, error: errors.PlatformError, now: float, otherwise: Obstacle = Obstacle.MESSAGE
) -> FailedPosts:
    obstacle = next((obstacle for kind, obstacle in _OBSTACLES.items() if isinstance(error, kind)), otherwise)
    code = clip(error.code or str(error), 200).rstrip(".")
    return FailedPosts(chat=chat, obstacle=obstacle, code=code, run_id=run_id, last_at=now)


def report(tx: Tx, audiences: Audiences, failed: FailedPosts, copied_to: Sequence[str] = ()) -> None:
    told_at, now = failed_posts.add(tx, failed), failed.last_at
    reader = reader_of(tx, audiences, failed.chat, runs.find(tx, failed.run_id) if failed.run_id else None)
    # Any number of guests may block the bot, and no operator can do anything about it.
    is_their_choice = failed.obstacle is Obstacle.GONE and reader and not audiences.people.given_to(reader)
    if is_their_choice or (told_at is not None and now - told_at < DAY):
        return
    left = ALERTS_AN_HOUR - failed_posts.count_told_since(tx, now - HOUR)
    if left <= 0 or not (places := _operators(tx, audiences, failed, reader)):
        return
    failed_posts.mark_told(tx, failed)
    words = audiences.words_without_a_run(audiences.language, now)
    chat = audiences.chat_names.worded(words, failed.chat, with_id=True)
    payload = pack(wording.alert(words, failed, chat, reader, copied_to, is_last=left == 1))
    for place in places:
        outbox.add(tx, outgoing(None, place, words, payload))


def _operators(tx: Tx, audiences: Audiences, failed: FailedPosts, reader: str) -> list[Place]:
    """Returns their channel or, if they have none that works, their private chats."""
    refuses_text = failed.obstacle in (Obstacle.CLOSED, Obstacle.MESSAGE, Obstacle.FAILING)

    def works(place: Place) -> bool:
        is_the_one = refuses_text and place.chat in (failed.chat, reader)
        return audiences.can_write_to(place.chat) and not (is_the_one or outbox.dead_chat(tx, place.chat))

    channel = audiences.people.channel_of(OPERATOR)
    return [*filter(works, channel)] or [*filter(works, audiences.of_operators_in_private())][:MOST_CALLED]
