"""Roles, channels, linked accounts and blocks that were set from chat. Each is changed only by recording the change."""

from enum import StrEnum

from pydantic import BaseModel

from handrail.storage.transaction import Notification, Table, Tx


class Kind(StrEnum):
    PAIR = "pair"
    GRANT = "grant"
    REVOKE = "revoke"
    CHANNEL = "channel"
    NO_CHANNEL = "no_channel"
    MOVE = "move"
    LINK = "link"
    UNLINK = "unlink"
    BLOCK = "block"
    UNBLOCK = "unblock"


class Change(BaseModel):
    at: float
    actor: str
    kind: Kind
    subject: str
    """The account that the change is about or, for a channel, the role. For a move it is the chat's old id."""
    object: str = ""
    """The role that is granted or revoked, the channel's chat, or the account that is linked."""
    request_id: str | None = None


_changes = Table("access_changes", Change)


def apply(tx: Tx, change: Change) -> None:
    _changes.insert(tx, **dict(change))
    tx.notify(Notification.ACCESS)
    subject, other = change.subject, change.object
    match change.kind:
        case Kind.PAIR | Kind.GRANT:
            tx.execute("INSERT INTO grants (role, account) VALUES (?, ?) ON CONFLICT DO NOTHING", other, subject)
        case Kind.REVOKE:
            tx.execute("DELETE FROM grants WHERE account = ? AND ? IN (role, '')", subject, other)
        case Kind.CHANNEL:
            insert = "INSERT INTO role_channels (role, chat) VALUES (?, ?)"
            tx.execute(f"{insert} ON CONFLICT (role) DO UPDATE SET chat = excluded.chat", subject, other)
        case Kind.NO_CHANNEL:
            tx.execute("DELETE FROM role_channels WHERE role = ?", subject)
        case Kind.MOVE:
            tx.execute("UPDATE role_channels SET chat = ? WHERE chat = ?", other, subject)
        case Kind.LINK:
            _link(tx, subject, other)
        case Kind.UNLINK:
            _unlink(tx, subject)
        case Kind.BLOCK:
            tx.execute("INSERT INTO blocked_guests (account, change_id) VALUES (?, ?)", subject, revision(tx))
        case Kind.UNBLOCK:
            tx.execute("DELETE FROM blocked_guests WHERE account = ?", subject)


def made_by(tx: Tx, request_id: str) -> Change | None:
    return _changes.first(tx, "WHERE request_id = ?", request_id)


def was_revoked(tx: Tx, account: str) -> bool:
    """Whether the last change to this account's roles was a revocation."""
    last = _changes.first(tx, "WHERE subject = ? AND kind IN ('pair', 'grant', 'revoke') ORDER BY id DESC", account)
    return bool(last and last.kind is Kind.REVOKE)


def latest(tx: Tx, limit: int) -> list[Change]:
    return _changes.select(tx, "ORDER BY id DESC LIMIT ?", limit)[::-1]


def revision(tx: Tx) -> int:
    return int(tx.value("SELECT max(id) FROM access_changes") or 0)


def grants(tx: Tx) -> list[tuple[str, str]]:
    return tx.rows("SELECT role, account FROM grants ORDER BY role, account")


def channels(tx: Tx) -> dict[str, str]:
    return dict(tx.rows("SELECT role, chat FROM role_channels"))


def accounts(tx: Tx) -> dict[str, str]:
    return dict(tx.rows("SELECT account, person FROM accounts"))


def blocks(tx: Tx) -> dict[str, int]:
    """Returns the blocked accounts, the latest first, each with the id of the change that blocked it."""
    return dict(tx.rows("SELECT account, change_id FROM blocked_guests ORDER BY change_id DESC"))


def _link(tx: Tx, first: str, second: str) -> None:
    known = accounts(tx)
    person = known.get(first, first)
    tx.execute("UPDATE accounts SET person = ? WHERE person = ?", person, known.get(second, second))
    for account in (first, second):
        tx.execute("INSERT INTO accounts (account, person) VALUES (?, ?) ON CONFLICT DO NOTHING", account, person)


def _unlink(tx: Tx, leaving: str) -> None:
    """Unlinks one account. The person's other accounts stay linked to each other."""
    known = accounts(tx)
    others = [account for account, person in known.items() if person == known.get(leaving) and account != leaving]
    tx.execute("DELETE FROM accounts WHERE person = ?", known.get(leaving))
    for other in others[1:]:
        _link(tx, others[0], other)
