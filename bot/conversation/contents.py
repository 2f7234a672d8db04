"""What a message holds for another person to read: its words and its files."""

from dataclasses import dataclass, field, replace

from handrail.bot.conversation.attachments import BadAttachment, uploads_of
from handrail.bot.conversation.limits import MAX_MESSAGE_CHARACTERS
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.turn import Turn
from handrail.runtime.values.files import File


@dataclass(frozen=True)
class Contents:
    text: str
    files: list[File] = field(default_factory=list)
    problem: str = ""
    """Why its files are missing, worded for the sender."""


async def contents_of(context: Context, turn: Turn, text: str) -> Contents:
    """If the files cannot be had, the words still go, and say what is missing."""
    try:
        return Contents(text, await context.attachments.of_message(turn))
    except BadAttachment as error:
        words, names = replace(turn.words, language=context.language), [upload.name for upload in uploads_of(turn)]
        missing = words("passed_on.files_missing", names=words.names(names[:10], len(names)))
        return Contents(f"{text}\n{missing}".strip()[:MAX_MESSAGE_CHARACTERS], problem=str(error))
