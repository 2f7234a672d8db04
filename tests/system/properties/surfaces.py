"""The words that an operator is shown, from the functions that the chat and the console call."""

import re
from contextlib import ExitStack, contextmanager
from importlib import import_module
from unittest.mock import patch

from handrail.adapters.messages import Message, Place
from handrail.bot.access.people import People
from handrail.bot.conversation.commands.lists import latest_runs
from handrail.bot.conversation.inquiries.sets import waiting_for_me
from handrail.bot.conversation.turn import Turn, Viewer
from handrail.bot.web.console.run_list import ALL, AWAITING, run_list
from handrail.bot.web.console.run_page import run_page
from handrail.bot.web.console.visitor import Visitor
from handrail.bot.wording import stop, verdicts
from handrail.bot.wording.standing import standing
from handrail.bot.wording.status import answer, run_card
from handrail.bot.wording.takeover_brief import package
from handrail.runtime.ids import run_number
from handrail.runtime.roles import OPERATOR
from handrail.runtime.status import effects, find_run, status_of
from handrail.storage.records.events import EventKind
from handrail.storage.tables import events
from handrail.storage.tables.pages import NEWEST
from handrail.storage.tables.search import Filter

ROLES = frozenset({OPERATOR})
LIMITS = {
    "runtime.status": ["RECENT_OF_A_KIND", "AT_A_HALT"],
    "bot.wording.stop": ["SHOWN_EFFECTS"],
    "bot.wording.takeover_brief": ["SHOWN"],
    "bot.web.console.run_page": ["RECORDS_A_PAGE"],
}


@contextmanager
def lists_cut_short():
    """Three actions would never fill one."""
    with ExitStack() as stack:
        for module, names in LIMITS.items():
            stack.enter_context(patch.dict(vars(import_module(f"handrail.{module}")), dict.fromkeys(names, 1)))
        yield


def accounts(tx, words, name):
    """By surface: those that go through a run's actions."""
    run = find_run(tx, run_number(name))
    status, actions = status_of(tx, run), effects(tx, run.id, stop.MOST_IN_A_FILE)
    page = run_page(tx, words, Visitor(words.reader, People({OPERATOR: [words.reader]})), run, lambda _: NEWEST)
    timeline = [entry.line for entry in page.timeline.entries.values()]
    found = {
        "status": _text(answer(words, status)),
        "console's page": "\n".join([page.state, *page.standing, *page.progress, *page.outside, "", *timeline]),
    }
    if status.state == "stopped":
        report = stop.report(words, events.last_of_kind(tx, run.id, EventKind.STOPPED), status, actions)
        found["stop's report"] = _text(report)
        found |= {f"stop's {file.name}": file.content.decode() for file in report.files}
    if status.state == "held":
        found["package"] = _text(package(words, events.find(tx, run.hold.id), status, actions, {}))
        parts = (part for name, part in page.package.parts.items() if name.startswith("package-"))
        sections = ("\n".join([part.heading, *part.lines]) for part in parts)
        found["console's package"] = "\n\n".join(sections)
    return found


def entries(tx, words, name):
    """By surface: a run's card, and its entry in each list. That is empty if the list leaves it out."""
    asked = Message(id="1", place=Place(words.reader), sender=words.reader, private=True, text="")
    turn = Turn(asked, words.now, None, words, {}, Viewer(asked, ROLES), None, None, None, None)
    found = {"card": _text(run_card(words, status_of(tx, find_run(tx, run_number(name)))))}
    for surface, card in {"runs": latest_runs(tx, turn).reply, "waiting": waiting_for_me(tx, turn).reply}.items():
        found[surface] = "".join(part.text for part in card.body if re.match(rf"\S+ {name} · ", part.text))
    for surface, view in {"console's runs": ALL, "console's waiting": AWAITING}.items():
        row = run_list(
            tx, words, Visitor(words.reader, People({OPERATOR: [words.reader]})), view, Filter(), NEWEST
        ).page.entries.get(run_number(name))
        found[surface] = f"{row.state} · {row.brief}" if row else ""
    return found


def short_answers(tx, words, name):
    """By question: the line or two that answer it."""
    run = find_run(tx, run_number(name))
    status = status_of(tx, run, words.now)
    stopped = events.last_of_kind(tx, run.id, EventKind.STOPPED) if status.state == "stopped" else None
    stands = standing(words, status, stopped)
    found = {
        "how does it stand?": [stands],
        "did it work?": verdicts.whether_it_happened(words, status, stands, is_about_a_change=False),
        "did it go out?": verdicts.whether_it_happened(words, status, stands, is_about_a_change=True),
        "did it go out twice?": verdicts.whether_it_was_repeated(words, status, stands),
        "is a retry safe?": verdicts.whether_to_retry(words, status, stands, is_about_harm=False),
        "would a retry repeat it?": verdicts.whether_to_retry(words, status, stands, is_about_harm=True),
    }
    return {question: "\n".join(filter(None, lines)) for question, lines in found.items()}


def _text(card):
    return "\n\n".join([card.title, *(paragraph.text for paragraph in card.body)])
