"""Finds out whether each takeover's package has reached the operators, so that nobody is told so before it has."""

from handrail.bot.delivery.audiences import Audiences
from handrail.runtime.ids import run_name
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import message_links, notices, outbox, runs
from handrail.storage.transaction import Tx

GIVEN_UP_AFTER = 60.0
"""A package that is still queued after this many seconds, as while its platform is down, counts as undelivered."""


def news_of_packages(tx: Tx, audiences: Audiences, now: float) -> list[tuple[RunRecord, bool]]:
    """Returns the held runs whose packages have just turned out to be delivered or not, each with which it is."""
    news = []
    for run in runs.held_undelivered(tx):
        assert run.hold, "a held run has its takeover"
        chats = [place.chat for place in audiences.read_by_operators(run)]
        if any(message_links.of_question(tx, chat, run.hold.id) for chat in chats):
            news.append((run, True))
        elif not (run.hold.delivery or _is_on_its_way(tx, run.hold.id, chats, now)):
            news.append((run, False))
    return news


def undelivered(tx: Tx) -> str | None:
    """Returns a problem for the health check if any takeover's package could not be delivered."""
    names = [run_name(run.id) for run in runs.held_undelivered(tx) if run.hold and run.hold.delivery == "failed"]
    fix = "Add the bot to the operators' channel and write to it there, or claim the run."
    return f"The takeover package of {', '.join(names[:10])} could not be delivered. {fix}" if names else None


def _is_on_its_way(tx: Tx, takeover_id: int, chats: list[str], now: float) -> bool:
    queued_at = (outbox.queued_at(tx, chat, takeover_id) for chat in chats if not outbox.dead_chat(tx, chat))
    return notices.is_pending(tx, takeover_id) or any(at is not None and now - at < GIVEN_UP_AFTER for at in queued_at)
