"""Whether the words about a run's actions are true, by the shop's own record. It shares no code with the runtime."""

import re
from collections import Counter
from dataclasses import dataclass

from tests.system.properties.shop import ACTIONS

NAME = rf"\b(?:{'|'.join(ACTIONS)})\b"
ACTION = rf"(?P<names>{NAME})(?: \([^()\n]*\))?"
WHO = r"(?P<who>you|test:\w+)"
BULLETS = r"\n(?P<names>(?:• .*\n)+)"
MORE = r"^(?:• (?=\d+ earlier ones? done)|And (?=\d+ more (?:whose outcome is unknown )?\())(\d+)"
LANDED = r"(\d+) outside changes? made(?: \((\d+) on a person's word\))?"
DOUBT = r"outcome (?:is )?unknown|[Nn]ot known whether|The outcome of “\w+” is unknown"


@dataclass
class Record:
    """What has really happened, at one moment."""

    received: set
    """The name and key of each write."""
    landed: set
    """The name and attempt of each that took effect."""
    doubled: set
    """The actions that more than one write has put into effect."""
    has: set
    """The actions that are done, by the run or by hand."""
    unanswered: set
    undone_at_a_fork: set
    said: set
    """The name, outcome and person of each resolve."""
    under_way: set
    """The actions whose write has arrived, and may yet take effect."""
    denied: set
    """The actions that are done, though the last that the run heard was a person saying that they are not."""

    def was_sent(self, name):
        return any(name == sent for sent, _ in self.received)

    def who_said(self, name, outcome):
        return {person for *word, person in self.said if word == [name, outcome]}

    def vouched(self, outcome):
        return {name for name, said, _ in self.said if said == outcome}

    @property
    def written(self):
        return {name for name, _ in self.landed}

    @property
    def written_and_not_denied(self):
        return {name for name in self.written if not self.who_said(name, "not-done") | self.who_said(name, "skip")}


def never_sent(record, name, **_):
    return not record.was_sent(name)


def skipped_unsent(record, name, **_):
    """A fork lists its parent's failed attempt on a line of its own, beside the write that it skipped."""
    return never_sent(record, name) or name in record.undone_at_a_fork


def done(record, name, **_):
    return name in record.has


def not_applied(record, name, **_):
    """A fork lists its parent's failed attempt beside its own write. `left_out_of_account` looks for the latter."""
    return name not in record.written or name in record.undone_at_a_fork


def attempt_not_applied(record, name, attempt, **_):
    return (name, int(attempt)) not in record.landed


def in_doubt(record, name, **_):
    return not record.who_said(name, "done") | record.who_said(name, "skip")


def word_of(outcome):
    return lambda record, name, who, **_: who in record.who_said(name, outcome)


CLAIMS = {
    r"^Never started: (?P<names>.*)": never_sent,
    r"^Left \(planned\): (?P<names>.*)": never_sent,
    r"^Planned, not done: (?P<names>.*)": never_sent,
    rf"^• {ACTION}: not sent(?! by this fork)": never_sent,
    rf"(?:^|· |Before that: |To decide: ){ACTION} has not been sent(?! again| by this fork)": never_sent,
    rf"^• {ACTION}: skipped by": skipped_unsent,
    rf"^• {ACTION}: done(?!, according to)": done,
    rf"^Already happened, and not undone:{BULLETS}": done,
    rf"Do not repeat {ACTION}: it is done(?!, according to)": done,
    r"^Done, not verified: (?P<names>.*)": done,
    rf"(?:^|: ){ACTION} (?:done|looked up and found)": done,
    rf"^• {ACTION}: sent, and did not take effect(?!, according to)": not_applied,
    rf"^Did not happen:{BULLETS}": not_applied,
    rf"^To decide: {ACTION} did not take effect(?!, according to)": not_applied,
    rf"{ACTION}(?:,| looked up:) attempt (?P<attempt>\d+) did not take effect": attempt_not_applied,
    rf"^• {ACTION}: outcome unknown": in_doubt,
    r"Not known whether it took effect: (?P<names>[\w, ]+)": in_doubt,
    rf"{ACTION}: (?:it is )?done, according to {WHO}": word_of("done"),
    rf"{WHO} said that {ACTION} happened": word_of("done"),
    rf"{ACTION}.* did not take effect, according to {WHO}": word_of("not-done"),
    rf"{WHO} said that {ACTION} did not happen": word_of("not-done"),
    rf"^• {ACTION}: (?:sent, then )?skipped by {WHO}": word_of("skip"),
    rf"“{ACTION}” is done(?!, according to)": done,
    rf"“{ACTION}” is done, according to {WHO}": word_of("done"),
    rf"“{ACTION}” was sent and did not take effect, according to {WHO}": word_of("not-done"),
    r"Not done: (?P<names>[\w, ]+)\.": lambda record, name, **_: name not in record.written,
}


def nothing_went_out(record):
    return not record.written | record.unanswered | record.under_way


def only_the_denied_went_out(record):
    return not record.unanswered and record.written <= record.vouched("not-done")


def nothing_would_repeat(record):
    return not record.unanswered | record.under_way | (record.denied & record.written)


def something_may_repeat(record):
    return record.received or record.vouched("done")


TOO_MANY = "I cannot say for all"
WHETHER_IT_HAPPENED = {
    r"Yes\.": lambda record: record.has == set(ACTIONS),
    r"Yes, on a person's word\.": lambda record: record.has | record.vouched("done") == set(ACTIONS),
    r"No\.": nothing_went_out,
    r"No, on a person's word\.": lambda record: record.vouched("not-done") and only_the_denied_went_out(record),
    r"Partly\.": lambda record: record.has | record.vouched("done"),
    TOO_MANY: lambda record: record.received or record.said,
    r"Not known": lambda record: record.received,
}
WHETHER_TO_RETRY = {
    r"It is safe if": lambda record: record.vouched("not-done") and not record.unanswered,
    r"It has ended for good": only_the_denied_went_out,
    r"No need|R\d+ is with the operators": lambda record: True,
}
OPENINGS = {
    "how does it stand?": {r"It completed [^,]*\.": lambda record: "pay" in record.has, "": lambda record: True},
    "did it work?": WHETHER_IT_HAPPENED,
    "did it go out?": WHETHER_IT_HAPPENED,
    "did it go out twice?": {
        r"Not by this run\.": lambda record: not record.doubled,
        r"It sent": lambda record: record.received,
        TOO_MANY: lambda record: record.received or record.said,
    },
    "is a retry safe?": {r"Yes\.": nothing_would_repeat, r"No\.": something_may_repeat, **WHETHER_TO_RETRY},
    "would a retry repeat it?": {r"No\.": nothing_would_repeat, r"Perhaps\.": something_may_repeat, **WHETHER_TO_RETRY},
}
"""By question: each way that its answer may begin, and what must then be so."""
STATES = {
    "It completed": "completed",
    "It failed": "failed",
    "It was stopped": "stopped",
    "It was closed": "closed",
    "It is running": "running",
    "Blocked for": "blocked",
}


def false_verdicts(record, question, text, state):
    """An opening that is not listed is a fault too, or a change of wording would leave nothing judged."""
    holds = next((holds for opening, holds in OPENINGS[question].items() if re.match(opening, text)), None)
    if holds is None:
        yield "no verdict that this test knows"
    elif not holds(record):
        yield "a false verdict"
    for words, meant in STATES.items():
        if words in text and state != meant:
            yield f"false of a run that is {state}: {words}"


def listed(text, name):
    return re.findall(rf"^• {name}(?: \(.*?\))?: .*", text, re.MULTILINE)


def false_claims(record, text, reader):
    for pattern, holds in CLAIMS.items():
        for claim in re.finditer(pattern, text + "\n", re.MULTILINE):
            parts = claim.groupdict()
            parts |= {"who": reader} if parts.get("who") == "you" else {}
            for name in set(re.findall(NAME, parts["names"])):
                if not holds(record, name, **parts):
                    yield f"false of {name}: {claim[0].strip()}"
    if "No outside changes" in text and (record.written or record.unanswered):
        yield "false: no outside change"
    if (count := re.search(LANDED, text)) and int(count[1]) - int(count[2] or 0) > len(record.has):
        yield f"false: {count[0]}"


def left_out_of_account(record, text):
    """Each write has a line of its own, or is counted among those that are not shown."""
    keys = Counter(name for name, _ in record.received)
    unlisted = sum(max(count - len(listed(text, name)), 0) for name, count in keys.items())
    if unlisted > (counted := sum(map(int, re.findall(MORE, text, re.MULTILINE)))):
        yield f"{unlisted} of the writes neither listed nor counted"
    for name in record.written:
        if not counted and all(re.search("did not take effect(?!, according to)", line) for line in listed(text, name)):
            yield f"no word that {name} has landed"
    for name in record.unanswered:
        if not counted and not re.search("outcome unknown|being sent", "".join(listed(text, name))):
            yield f"no doubt about {name}"


def left_out_of_entry(record, text, state):
    """An entry has no room for the actions. It must still not pass for that of a run which has done nothing."""
    if state == "closed" and record.unanswered and not re.search(DOUBT, text):
        yield "closed with an action in doubt, and not flagged"
    if text and state in ("blocked", "failed", "stopped", "held", "closed"):
        counted = sum(int(count) for count, _ in re.findall(LANDED, text))
        if counted < len(record.written_and_not_denied) and not re.search(DOUBT, text):
            yield "a write that has landed is neither counted nor in doubt"
