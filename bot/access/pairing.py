"""The code that makes an operator. Only someone on the host ever sees one."""

import time

from handrail.bot.access import tokens
from handrail.bot.access.tokens import Purpose
from handrail.storage.store import Store


async def invitation(store: Store) -> str:
    """Issue a pairing code, which voids any earlier one, and return the instructions for using it."""
    code = await store.write(lambda tx: tokens.issue(tx, Purpose.PAIR, "", time.time()))
    minutes = Purpose.PAIR.lifetime // 60
    return f"To become one, send this to the bot in private, within {minutes} minutes:\n\n    pair {code}\n"
