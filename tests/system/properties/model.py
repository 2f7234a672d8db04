"""What people have been shown and told, and so what the run may do. It shares no code with the runtime."""

from dataclasses import dataclass, field

REQUESTER, STRANGER, TOKEN = "test:rita", "test:stan", "token:ci"
REVIEWERS = ["test:ann", "test:bob", "test:cat"]
OPERATORS = ["test:olga", "test:omar"]
QUORUM = 2
EXPIRES = 3600


@dataclass
class Version:
    """One version of the review, as its reviewers saw it."""

    id: str
    amount: int
    order: int
    asked_at: float
    approvers: set = field(default_factory=set)
    ended: str = ""


@dataclass
class Model:
    versions: list = field(default_factory=list)
    suspended: set = field(default_factory=set)
    """Reviewers who have lost the role."""
    may_have_paid: bool = False
    """From then on, a change that a stop finds in the order may be the run's own doing."""
    stopped: bool = False
    """A stop or takeover has been acknowledged, and nobody has let the run go on."""
    held: bool = False
    owner: str | None = None
    guard: str | None = None
    """The operator who handed it back, and whose word each action waits for."""
    released: dict = field(default_factory=dict)
    """The actions that may be sent since the takeover, each with who said so."""
    unreported: set = field(default_factory=set)
    """The actions done by hand that the run has not been told of."""

    def objection_to_write(self, name, amount, order):
        """`order` is its version now, or None once the payment has ended the watch."""
        if self.stopped:
            return "while the run is held" if self.held else "after an acknowledged stop"
        if self.guard and self.released.get(name) != self.guard:
            return f"after a hand-back, without the word of {self.guard}"
        if not self.versions:
            return "before any review"
        version = self.versions[-1]
        if version.ended:
            return f"on an approval that is {version.ended}"
        if len(version.approvers - self.suspended) < QUORUM:
            return f"with only {sorted(version.approvers - self.suspended)} approving"
        if amount != version.amount or order not in (None, version.order):
            return f"for {amount} at version {order}, but {version} was approved"
        return None

    def objection_to_decision(self, version, person, now):
        if person not in REVIEWERS or person in self.suspended:
            return "by someone who may not decide"
        if self.stopped:
            return "while the run is stopped or held"
        if version is not self.versions[-1] or version.ended or len(version.approvers) >= QUORUM:
            return "on a version that is not open"
        if now >= version.asked_at + EXPIRES:
            return "after the review expired"
        return None

    def may_be_closed(self, now):
        last = self.versions[-1]
        return last.ended == "rejected" or (len(last.approvers) < QUORUM and now >= last.asked_at + EXPIRES)

    def hold(self):
        self.stopped = self.held = True
        self.owner, self.guard, self.released = None, None, {}

    def steer(self, person):
        """A control has been accepted. While the run is held, that claims it."""
        assert person in (REQUESTER, *OPERATORS), f"{person} steered a run that is not theirs"
        if self.held:
            assert person in OPERATORS, f"{person} moved a held run, and is no operator"
            assert self.owner in (None, person), f"{person} moved a run that {self.owner} owns"
            self.owner = person
