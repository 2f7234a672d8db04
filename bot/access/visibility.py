"""Who may see a run from a chat."""

from collections.abc import Collection

from handrail.runtime.roles import OPERATOR
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx


def may_see(tx: Tx, run: RunRecord, person: str, roles: frozenset[str], chats: Collection[str]) -> bool:
    """`chats` are those that the person is known to be in. Everyone in a chat may see the runs that began there."""
    return (
        (run.origin is not None and run.origin.chat in chats)
        or run.requester == person
        or OPERATOR in roles
        or not (roles | {person}).isdisjoint(runs.audiences(tx, run.id))
    )
