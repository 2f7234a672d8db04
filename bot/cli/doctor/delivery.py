"""Lists the chats that cannot be reached, and what chats have lately refused."""

from handrail.adapters.shared.findings import Finding
from handrail.bot.delivery.failure_reports import DAY
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.failed_posts import summary
from handrail.storage.tables import failed_posts, outbox
from handrail.storage.transaction import Tx

MOST_LISTED = 100


def check(tx: Tx, now: float) -> list[Finding]:
    dead = {each.chat: each.cause for each in outbox.dead_chats(tx)}
    held = [f"Messages to {chat} are held: {cause} Add the bot there, and write to it." for chat, cause in dead.items()]
    lately = failed_posts.latest(tx, now - DAY, MOST_LISTED)
    refused = [summary(Words("en", now), failed) for failed in lately if failed.chat not in dead]
    return [Finding("warning", text) for text in held + refused]
