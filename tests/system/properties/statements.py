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
    has: set
    """The actions that are done, by the run or by hand."""
    unanswered: set
    undone_at_a_fork: set
    said: set
    """The name, outcome and person of each resolve."""

    def was_sent(self, name):
        return any(name == sent for sent, _ in self.received)

    def who_said(self, name, outcome):
        return {person for *word, person in self.said if word == [name, outcome]}

    @property
    def written(self):
        return {name for name, _ in self.landed}

    @property
    def written_and_not_denied(self):
        return {name for name in self.written if not self.who_said(name, "not-done") | self.who_said(name, "skip")}


def never_sent(record, name, **_):
    return not record.was_sent(name)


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
    rf"^• {ACTION}: skipped by": never_sent,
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
}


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
