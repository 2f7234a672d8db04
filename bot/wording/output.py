"""The last lines that a run's commands have printed, whether under `run.shell` or `handrail exec`."""

from handrail.adapters.messages import Text
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.names import call_name, for_run
from handrail.runtime.status import Summary
from handrail.text import shortened

SHOWN_LINES = 8
LINES_ON_A_CARD = 3
LINE_CHARACTERS = 160


def outputs(words: Words, run: Summary) -> list[tuple[str, str]]:
    """Returns a heading and the text for each command that has printed something."""
    if run.reporter:
        return [(words("script.output"), run.reporter.output)] if run.reporter.output.strip() else []
    words = for_run(words, run)
    return [(words("script.output_of", name=call_name(words, each.name)), each.text) for each in run.output]


def last_output(words: Words, run: Summary, lines: int = SHOWN_LINES) -> tuple[Text, ...]:
    """Several commands share the lines, so that the message stays short enough for a phone."""
    found, body = outputs(words, run), list[Text]()
    for heading, text in found:
        last = text.splitlines()[-max(lines // len(found), 1) :]
        body += [*paragraphs(heading), Text("\n".join(shortened(line, LINE_CHARACTERS) for line in last), True)]
    return tuple(body)


def output_on_card(words: Words, run: Summary) -> tuple[Text, ...]:
    """What a script printed last is in the message about its end, so the card need not keep it."""
    return () if run.reporter and run.reporter.ended else last_output(words, run, LINES_ON_A_CARD)
