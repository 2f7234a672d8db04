"""Finds out whether each takeover's package and escalation were posted, so that nobody is told so before they are."""

from handrail.bot.delivery.audiences import Audiences
from handrail.runtime.ids import run_name
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import message_links, notices, outbox, takeovers
from handrail.storage.transaction import Tx

GIVEN_UP_AFTER = 60.0
"""A package that is still queued after this many seconds, as while its platform is down, counts as undelivered.

That does not hold while its chat is getting other posts, since it is then only waiting for its turn.
"""


def news_of_packages(tx: Tx, audiences: Audiences, now: float, since: float) -> list[tuple[RunRecord, bool]]:
    """Returns the held runs whose packages have just turned out to be delivered or not, each with which it is.

    Guests' packages may wait in their hundreds, so they are not read while their chat takes posts. Nor are they given
    up on just after `since`, when this process began to post.
    """
    is_new = now - since < GIVEN_UP_AFTER
    moving = [chat for chat in outbox.chats_with_packages(tx) if is_new or _takes_posts(tx, chat, now)]
    news = []
    for run in takeovers.undelivered(tx, unless_queued_in=moving):
        assert run.hold, "a held run has its takeover"
        chats = [place.chat for place in audiences.read_by_operators(run)]
        if any(message_links.of_question(tx, chat, run.hold.id) for chat in chats):
            news.append((run, True))
        elif not (run.hold.delivery or _is_on_its_way(tx, run.hold.id, chats, now)):
            news.append((run, False))
    return news


def news_of_escalations(tx: Tx, now: float) -> list[tuple[RunRecord, bool]]:
    """Does as `news_of_packages`, for the post that asks a takeover's second role."""
    news = []
    for run in takeovers.with_an_unposted_escalation(tx):
        assert run.hold, "a held run has its takeover"
        event_id = run.hold.unposted_escalation
        if message_links.first_shown_at(tx, event_id) is not None:
            news.append((run, True))
        elif not _is_on_its_way(tx, event_id, message_links.chats_with(tx, event_id), now):
            news.append((run, False))
    return news


def undelivered(tx: Tx) -> str | None:
    """Returns a problem for the health check if any takeover's package could not be delivered."""
    names = [run_name(run_id) for run_id in takeovers.undeliverable(tx, 10)]
    fix = "Add the bot to the operators' channel and write to it there, or claim the run."
    return f"The takeover package of {', '.join(names)} could not be delivered. {fix}" if names else None


def _is_on_its_way(tx: Tx, event_id: int, chats: list[str], now: float) -> bool:
    def is_moving(chat: str) -> bool:
        if outbox.dead_chat(tx, chat) or (queued_at := outbox.queued_at(tx, chat, event_id)) is None:
            return False
        return now - queued_at < GIVEN_UP_AFTER or _takes_posts(tx, chat, now)

    return notices.is_pending(tx, event_id) or any(map(is_moving, chats))


def _takes_posts(tx: Tx, chat: str, now: float) -> bool:
    return now - message_links.last_post_at(tx, chat) < GIVEN_UP_AFTER
