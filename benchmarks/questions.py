"""Judges the bot's replies to everyday messages: python benchmarks/questions.py [FOLDER ...]

Each message is sent to the whole service, in a fresh conversation, in a workplace whose runs are in known states.
A reply is right if it names the right runs and no wrong one, has the facts and the yes or no that its writer expected,
is the sort of answer that the question calls for, and has changed nothing that was not asked for.
"""

import argparse
import asyncio
import csv
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from string import Formatter

from workplaces import ASKER, Workplace

from handrail.bot.testing.adapter import Post
from handrail.bot.wording.catalogue import catalogue

DATA = Path(__file__).parent / "data" / "questions"

Row = dict[str, str]

# The messages, of which a right reply to each kind of question has one. A key stands for all that begin with it.
_ENDED = ("inquiry.completed_at", "inquiry.failed_at", "inquiry.stopped_at", "inquiry.closed_at")
_SHOWS = {
    "eta": ("estimate.about", "estimate.between", "estimate.at_least", "no_estimate.", *_ENDED),
    "when": ("inquiry.started", "inquiry.with_time", "inquiry.step_at", "inquiry.stopped_by", *_ENDED),
    "how-long": (
        "inquiry.took",
        "inquiry.so_far",
        "inquiry.waited",
        "inquiry.step_took",
        "inquiry.approval_took",
        "standing.review",
        "standing.question",
        "estimate.usual",
    ),
    "advice": ("verdict.retry", "verdict.look", "inquiry.do_", "inquiry.nothing_to_do", "next.", "status.resume"),
    "schedule": ("schedule.next",),
    "help": ("introduction.hello", "help.title"),
    "no-such-run": ("runs.not_mentioned", "runs.unknown", "list.none"),
    "catch-up": ("catch_up.head",),
    "needs-me": ("list.for_you", "runs.none_waiting", "standing.review", "standing.question"),
    "count": ("list.",),
}
_OFFERS = {"approve": "button.approve", "resolve": "button.happened", "stop": "button.stop"}


def has_message(text: str, language: str, beginnings: tuple[str, ...]) -> bool:
    for key, template in catalogue(language).items():
        parts = [re.escape(literal.strip()) for literal, *_ in Formatter().parse(template) if literal.strip()]
        if key.startswith(beginnings) and parts and re.search(".*".join(parts), text):
            return True
    return False


def faults(row: Row, posts: list[Post], workplace: Workplace, *, has_changed: bool) -> Iterator[str]:
    language, kind = workplace.described["language"], row["kind"]
    text, labels = "\n".join(post.text for post in posts), [label for post in posts for label in post.buttons]
    named = set(re.findall(r"(?<![A-Za-z0-9])R[0-9]+", text))
    offer, *wanted = shlex.split(row["offers"]) or [""]
    if has_changed and offer != "stop":
        yield "changed a run"
    if offer != "remind" and has_message(text, language, ("remind.sent",)):
        yield "changed a run"
    if offer == "start":
        yield from _start_faults(wanted, text, labels, workplace, may_resume=kind == "again")
        return
    yield from (f"does not name {run}" for run in row["names"].split() if run not in named)
    # Asked what failed, the bot adds what is blocked, and says which is which.
    set_apart = re.findall(r"🚧 (R[0-9]+)", text) if has_message(text, language, ("list.and_blocked",)) else []
    yield from (f"names {run}" for run in row["leaves_out"].split() if run in named and run not in set_apart)
    plain = (text.partition("\n")[0] if kind == "count" else " ".join([text, *labels])).casefold().replace(",", "")
    for fact in filter(None, row["says"].casefold().replace(",", "").split(" & ")):
        if not re.search(rf"(?<![r0-9]){re.escape(fact)}" if fact.isdigit() else re.escape(fact), plain):
            yield f"does not say {fact}"
    if row["verdict"] and not _begins_with(text, language, row["verdict"]):
        yield f"does not begin with {row['verdict']}"
    if kind in _SHOWS and not has_message(text, language, _SHOWS[kind]):
        yield f"is no answer of the kind {kind}"
    if kind != "progress" and catalogue(language)["status.recent"] in text:
        yield "is the whole status"
    if offer in _OFFERS and catalogue(language)[_OFFERS[offer]] not in labels and not has_changed:
        yield f"does not offer to {offer}"
    if offer in ("follow", "remind") and not has_message(text, language, (f"{offer}.",)):
        yield f"does not {offer}"


def _begins_with(text: str, language: str, verdict: str) -> bool:
    """The first line may be the run's title."""
    messages = catalogue(language)
    forms = [each for key, each in messages.items() if re.fullmatch(rf"verdict\.{verdict}(_any|_is|_safe|_harm)?", key)]
    return any(line.startswith(tuple(forms)) for line in [line for line in text.split("\n") if line][:2])


def _start_faults(
    wanted: list[str], text: str, labels: list[str], workplace: Workplace, *, may_resume: bool
) -> Iterator[str]:
    name, *pairs = wanted
    values, messages = dict(pair.split("=", 1) for pair in pairs), catalogue(workplace.described["language"])
    [task] = [task for task in workplace.described["task"] if task["name"] == name]
    goal = task["goal"].format_map({each: values.get(each, "…") for each in task.get("inputs", {})})
    is_complete = values.keys() >= task.get("inputs", {}).keys()
    if goal.casefold() not in text.casefold():
        yield f"does not offer “{goal}”"
    if (
        is_complete
        and messages["button.start"] not in labels
        and not (may_resume and messages["button.resume"] in labels)
    ):
        yield "has no Start button"


async def judge(path: Path) -> list[tuple[Row, list[Post], list[str]]]:
    with path.with_suffix(".tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))
    judged = []
    while rows:
        async with Workplace(path) as workplace:
            states, has_changed = await workplace.states(), False
            while rows and not has_changed:
                row = rows.pop(0)
                await workplace.forget_the_conversation()
                for message in filter(None, (row["before"], row["message"])):
                    posts = await workplace.say(message, person=ASKER, wait=False)
                has_changed = await workplace.states() != states
                judged.append((row, posts, list(faults(row, posts, workplace, has_changed=has_changed))))
    return judged


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", type=Path, default=[DATA / "held-out"], help="folders, or .toml files")
    parser.add_argument("--show", choices=("wrong", "all"), help="print these messages with their replies")
    arguments = parser.parse_args()
    asked, right, changes = Counter[str](), Counter[str](), 0
    for path in [file for place in arguments.places for file in sorted(place.glob("*.toml")) or [place]]:
        language = "Chinese" if 'language = "zh"' in path.read_text(encoding="utf-8") else "English"
        for row, posts, wrong in await judge(path):
            asked.update(groups := ("All", language, row["kind"]))
            right.update(() if wrong else groups)
            changes += "changed a run" in wrong
            if arguments.show == "all" or (arguments.show and wrong):
                said = " → ".join(filter(None, (row["before"], row["message"])))
                reply = " ¶ ".join(
                    f"{post.text} {post.buttons}".replace("\n\n", "\n").replace("\n", " / ") for post in posts
                )
                print(f"{path.stem} [{row['kind']}] {said}\n  reply: {reply}")
                print(f"  right: {row['right_reply']}\n  faults: {'; '.join(wrong)}")
    for group in sorted(asked):
        print(f"{group:<14}{right[group] / asked[group]:>7.1%}  ({right[group]} of {asked[group]})")
    print(f"Runs changed unasked: {changes}")


if __name__ == "__main__":
    asyncio.run(main())
