from dataclasses import dataclass

from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR, REQUESTER, Roles, acts_as, require
from handrail.storage.records import RunRecord, State
from handrail.storage.transaction import Tx


@dataclass(frozen=True)
class Request:
    """Who wants something done to which run, inside the transaction that will do it."""

    tx: Tx
    run: RunRecord
    actor: str
    roles: Roles
    now: float

    def require_say(self) -> None:
        """A run is steered by its requester and by operators."""
        allowed = any(acts_as(self.roles, self.actor, role, self.run) for role in (REQUESTER, OPERATOR))
        require(allowed, self.actor, OPERATOR)

    def require_unfinished(self) -> None:
        if self.run.state.final:
            raise self.refusal("final", state=self.run.state)

    def require_at_rest(self) -> None:
        if self.run.state is State.RUNNING:
            raise self.refusal("running")

    def refusal(self, code: str, **values: str) -> ControlRefused:
        return ControlRefused(code, run_name(self.run.id), **values)
