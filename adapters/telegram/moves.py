"""What shows that a group has become a supergroup: two service messages, and the form of its id."""

import re

from telegram import Update

from handrail.adapters.messages import Move


def is_a_supergroup(chat: str) -> bool:
    """Telegram's ids of supergroups are those below minus one trillion."""
    return bool(re.fullmatch(r"telegram:-\d{13,}", chat))


def is_a_basic_group(chat: str) -> bool:
    return bool(re.fullmatch(r"telegram:-\d{1,12}", chat))


def move_in(update: Update) -> Move | None:
    """One is sent in each chat, and either is enough. A supergroup numbers its messages from the start."""
    message = update.message
    if message is None or not (message.migrate_to_chat_id or message.migrate_from_chat_id):
        return None
    was, chat = message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id
    return Move(f"telegram:{was}", f"telegram:{chat}", keeps_messages=False)
