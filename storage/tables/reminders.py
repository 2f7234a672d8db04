"""The `reminders` table: when the people whom a run is waiting for were last reminded on request."""

from handrail.storage.records.reminders import Reminder
from handrail.storage.transaction import Table, Tx

_reminders = Table("reminders", Reminder, json_columns=("people",))


def find(tx: Tx, run_id: int, subject: str) -> Reminder | None:
    return _reminders.first(tx, "WHERE run_id = ? AND subject = ?", run_id, subject)


def save(tx: Tx, reminder: Reminder) -> None:
    insert = "INSERT INTO reminders (run_id, subject, at, people, request_id) VALUES (?, ?, ?, ?, ?)"
    latest = "at = excluded.at, people = excluded.people, request_id = excluded.request_id"
    tx.execute(f"{insert} ON CONFLICT (run_id, subject) DO UPDATE SET {latest}", *dict(reminder).values())
