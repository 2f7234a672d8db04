"""The two service messages with which Telegram says that a group has become a supergroup."""

from telegram import Update

from handrail.adapters.messages import Move


def move_in(update: Update) -> Move | None:
    """One is sent in each chat, and either is enough. A supergroup numbers its messages from the start."""
    message = update.message
    if message is None or not (message.migrate_to_chat_id or message.migrate_from_chat_id):
        return None
    was, chat = message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id
    return Move(f"telegram:{was}", f"telegram:{chat}", keeps_messages=False)
