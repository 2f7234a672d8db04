"""What every control is given: who is asking about which run, and the checks of whether they may."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_name
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER, Roles, acts_as, is_its_guest, operates, require
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.values.files import File
from handrail.storage.records.runs import Origin, RunRecord, State
from handrail.storage.tables import requests
from handrail.storage.transaction import Tx

MAX_TEXT_CHARACTERS = 4000


@dataclass(frozen=True)
class Request:
    """Who wants something done to which run, inside the transaction that will do it."""

    tx: Tx
    run: RunRecord
    actor: str
    roles: Roles
    now: float

    @property
    def is_from_its_guest(self) -> bool:
        return is_its_guest(self.roles, self.actor, self.run)

    @property
    def is_from_an_operator(self) -> bool:
        return operates(self.roles, self.actor, self.run)

    def require_party_or_guest(self) -> None:
        """A guest may only write, answer, ask for a person and ask to cancel, so every other control refuses them."""
        if not self.is_from_its_guest:
            self.require_party()

    def require_party(self) -> None:
        allowed = any(acts_as(self.roles, self.actor, role, self.run) for role in (REQUESTER, OPERATOR))
        allowed |= self.actor == self.run.starter and self.roles.holds(self.actor, MEMBER)
        require(allowed or self.is_from_an_operator, self.actor, OPERATOR)

    def require_operator(self) -> None:
        require(self.is_from_an_operator, self.actor, OPERATOR)

    def require_say(self) -> None:
        """Allows the requester and operators or, for a held run, only its owner. Steering an unowned one claims it."""
        self.require_party()
        if self.run.state is State.HELD and self.run.hold:
            if not self.is_from_an_operator:
                raise self.refusal("with_operators")
            if not self.run.hold.owner:
                self.give_to(self.actor, None)
            self.require_owner()

    def require_owner(self) -> None:
        if self.run.hold and self.run.hold.owner != self.actor:
            raise self.refusal("owned" if self.run.state is State.HELD else "owner_decides", owner=self.run.hold.owner)
        self.require_operator()

    def require_unfinished(self) -> None:
        if self.run.state.final:
            raise self.refusal("final", state=self.run.state)

    def require_at_rest(self) -> None:
        if self.run.stop:
            raise self.refusal("stopping")
        if self.run.state is State.RUNNING:
            raise self.refusal("running")

    def require_not_held(self) -> None:
        if self.run.state is State.HELD:
            raise self.refusal("hand_back_first")

    def give_to(self, owner: str, origin: Origin | None) -> None:
        takeover_state.give_to(self.tx, self.run, owner, origin, self.actor, self.now)

    def text(self, text: str) -> str:
        """Checks the length of a comment, reason or note, and returns it stripped."""
        if not isinstance(text, str) or len(text) > MAX_TEXT_CHARACTERS:
            raise self.refusal("too_long", limit=f"{MAX_TEXT_CHARACTERS:,}")
        return text.strip()

    def words(self, text: str) -> str:
        """Does as `text` does, and also refuses an empty one."""
        if not (words := self.text(text)):
            raise self.refusal("no_text")
        return words

    def message(self, text: str, files: Sequence[File]) -> dict[str, Any]:
        """Returns the detail of an event in which someone writes. With files, it needs no words."""
        return {"text": self.text(text), "files": list(files)} if files else {"text": self.words(text)}

    def refusal(self, code: str, **values: str) -> ControlRefused:
        return ControlRefused(code, run_name(self.run.id), **values)


def once(request_id: str | None, effect: Callable[[Tx], int], tx: Tx) -> int:
    """Applies the effect at most once for this idempotency key. Returns the run that it affected, now or before."""
    if request_id is None:
        return effect(tx)
    run_id = requests.run_of(tx, request_id)
    if run_id is None:
        run_id = effect(tx)
        requests.add(tx, request_id, run_id)
    return run_id
