"""Members' refused attempts on a run, for its history and its page."""

from dataclasses import replace

from handrail.bot.wording.catalogue import Words, catalogue
from handrail.bot.wording.marks import joined
from handrail.bot.wording.times import stamp
from handrail.storage.records.refusals import RefusalRecord
from handrail.storage.tables.pages import Page

IN_A_CHAT, IN_A_FILE = 5, 1000


def refusal_line(words: Words, refusal: RefusalRecord) -> str:
    """It leaves out where they asked, which may be a chat that the reader is not in."""
    known, command, why = catalogue(words.language), f"command.{refusal.tried}", f"refused.{refusal.grounds}"
    return words(
        "refused.line",
        count=refusal.attempts,
        who=replace(words, reader="").person(refusal.person, with_id=True),
        command=words(command) if command in known else refusal.tried,
        why=words(why if why in known else "refused.other", role=refusal.role),
    )


def history_lines(words: Words, refusals: Page[RefusalRecord], time_format: str = "%Y-%m-%d %H:%M:%S") -> list[str]:
    lines = [
        joined(" ", [stamp(words, each.first_at, time_format), refusal_line(words, each)])
        for each in reversed(refusals.entries.values())
    ]
    return [words("refused.latest" if refusals.older else "refused.all"), *lines] if lines else []
