"""The `reviews` table: one row for each version of a review, with its content."""

from collections.abc import Collection

from handrail.storage.records.reviews import Review
from handrail.storage.transaction import Table, Tx, placeholders

_reviews = Table("reviews", Review, json_columns=("barred", "pins", "approvers", "editable", "edit"))


def add(tx: Tx, review: Review, content_json: str) -> None:
    values = dict(review) | {"escalated": int(review.escalated), "content": content_json}
    tx.execute(f"INSERT INTO reviews ({', '.join(values)}) VALUES ({placeholders(values)})", *values.values())


def update(tx: Tx, review: Review, **values: object) -> None:
    """Updates both the row and the `review` object."""
    _reviews.update(tx, "id = ?", review.id, **values)
    for field, value in values.items():
        setattr(review, field, value)


def find(tx: Tx, review_id: str) -> Review | None:
    return _reviews.first(tx, "WHERE id = ?", review_id)


def get(tx: Tx, review_id: str) -> Review:
    [review] = _reviews.select(tx, "WHERE id = ?", review_id)
    return review


def asked_by(tx: Tx, event_id: int) -> Review | None:
    return _reviews.first(tx, "WHERE question_id = ?", event_id)


def id_after(tx: Tx, review_id: str) -> str | None:
    """Returns the id of the edit that replaced this version. Another review of that name may have followed it first."""
    query = "SELECT id FROM reviews WHERE previous = ? ORDER BY question_id DESC LIMIT 1"
    found: str | None = tx.value(query, review_id)
    return found


def content(tx: Tx, review_id: str) -> str:
    return str(tx.value("SELECT content FROM reviews WHERE id = ?", review_id))


def of_call(tx: Tx, run_id: int, name: str, occurrence: int) -> Review | None:
    return _reviews.first(tx, "WHERE run_id = ? AND name = ? AND occurrence = ?", run_id, name, occurrence)


def last_named(tx: Tx, run_id: int, name: str) -> Review | None:
    return _reviews.first(tx, "WHERE run_id = ? AND name = ? ORDER BY question_id DESC", run_id, name)


def last_asked_as(tx: Tx, run_id: int, name: str, occurrence: int) -> Review | None:
    """Finds the latest version that was asked for by this call, even if the call has since left the replay log."""
    asked_as = "(SELECT occurrence FROM events WHERE events.id = question_id) = ?"
    clause = f"WHERE run_id = ? AND name = ? AND {asked_as} ORDER BY question_id DESC"
    return _reviews.first(tx, clause, run_id, name, occurrence)


def latest(tx: Tx, run_id: int, limit: int) -> list[Review]:
    """Returns the latest reviews whose calls are still in the replay log, oldest first."""
    clause = "WHERE run_id = ? AND occurrence IS NOT NULL ORDER BY question_id DESC LIMIT ?"
    return _reviews.select(tx, clause, run_id, limit)[::-1]


def latest_edited(tx: Tx, run_id: int) -> list[Review]:
    return [review for review in latest(tx, run_id, 5) if review.edit]


def open_in(tx: Tx, run_id: int, limit: int) -> list[Review]:
    return _reviews.select(tx, "WHERE run_id = ? AND state = 'open' ORDER BY question_id LIMIT ?", run_id, limit)


def open_for(tx: Tx, roles: Collection[str], limit: int) -> list[Review]:
    """Returns the latest open reviews, up to `limit` that are put to each of these roles and as many escalated."""
    put_to = ("role = ?", "escalate_to = ? AND escalated = 1")
    clauses = [f"WHERE {each} AND state = 'open' ORDER BY question_id DESC LIMIT ?" for each in put_to]
    found = (review for role in roles for clause in clauses for review in _reviews.select(tx, clause, role, limit))
    return list({review.id: review for review in found}.values())


def all_open(tx: Tx, limit: int) -> list[Review]:
    return _reviews.select(tx, "WHERE state = 'open' ORDER BY run_id LIMIT ?", limit)


def in_force(tx: Tx, run_id: int) -> list[Review]:
    """Returns the open and approved reviews, on which an action may yet rely."""
    return _reviews.select(tx, "WHERE run_id = ? AND occurrence IS NOT NULL AND state IN ('open', 'approved')", run_id)


def detach_from_log(tx: Tx, run_id: int) -> None:
    """Clears the occurrence of the reviews whose calls have just left the replay log."""
    tied = "calls.run_id = reviews.run_id AND calls.name = reviews.name AND calls.occurrence = reviews.occurrence"
    detached = f"run_id = ? AND occurrence IS NOT NULL AND NOT EXISTS (SELECT 1 FROM calls WHERE {tied})"
    _reviews.update(tx, detached, run_id, occurrence=None)
