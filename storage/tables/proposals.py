"""The `proposals` table: runs that the bot has offered to start."""

from handrail.storage.records.proposals import Proposal
from handrail.storage.transaction import Table, Tx, placeholders

_proposals = Table("proposals", Proposal, json_columns=("inputs",))


def save(tx: Tx, proposal: Proposal) -> None:
    remove(tx, proposal.id)
    _proposals.update(tx, "chat = ? AND person = ?", proposal.chat, proposal.person, is_latest=False)
    columns = dict(proposal) | {"is_latest": True}
    tx.execute(f"INSERT INTO proposals ({', '.join(columns)}) VALUES ({placeholders(columns)})", *columns.values())


def find(tx: Tx, proposal_id: str) -> Proposal | None:
    return _proposals.first(tx, "WHERE id = ?", proposal_id)


def latest(tx: Tx, chat: str, person: str, since: float) -> Proposal | None:
    return _proposals.first(tx, "WHERE chat = ? AND person = ? AND is_latest = 1 AND at >= ?", chat, person, since)


def remove(tx: Tx, proposal_id: str) -> None:
    tx.execute("DELETE FROM proposals WHERE id = ?", proposal_id)


def remove_before(tx: Tx, moment: float) -> None:
    tx.execute("DELETE FROM proposals WHERE at < ?", moment)
