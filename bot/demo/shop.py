"""A small shop with its own database. It ignores idempotency keys, so it pays twice if it is asked twice."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from handrail.bot.demo.language import message, words
from handrail.runtime.calls.evidence import Evidence

ORDERS = {str(1001 + index): total for index, total in enumerate(["40.00", "120.00", "75.50", "300.00", "59.90"])}

_SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, total TEXT NOT NULL, version INTEGER NOT NULL DEFAULT 1);
CREATE TABLE IF NOT EXISTS payments (
    id INTEGER PRIMARY KEY, order_id TEXT NOT NULL REFERENCES orders, amount TEXT NOT NULL, reference TEXT NOT NULL
);
"""
_PAYMENTS = "SELECT 'RF-' || id AS id, order_id, amount FROM payments"


class NoSuchOrder(LookupError):
    status = 404


class Shop:
    def __init__(self, database: Path) -> None:
        self._database = database

    def order(self, order: str) -> dict[str, Any]:
        with self._books() as books:
            found = books.execute("SELECT total, version FROM orders WHERE id = ?", [order]).fetchone()
        if found is None:
            raise NoSuchOrder(message("demo.no_order", order=order, orders=words().names([*ORDERS])))
        paid = {payment["id"]: Decimal(payment["amount"]) for payment in self.payments(order)}
        return {**found, "refunded": str(sum(paid.values())), "receipts": list(paid)}

    def pay(self, order: str, amount: Decimal, reference: str, *, time_out: bool = False) -> dict[str, str]:
        """Pay a refund. With `time_out`, the payment is made but the caller gets a timeout instead of the receipt."""
        with self._books() as books:
            insert = "INSERT INTO payments (order_id, amount, reference) VALUES (?, ?, ?)"
            number = books.execute(insert, [order, str(amount), reference]).lastrowid
            books.execute("UPDATE orders SET version = version + 1 WHERE id = ?", [order])
        if time_out:
            raise TimeoutError(message("demo.no_answer"))
        return {"id": f"RF-{number}"}

    def payment_with(self, reference: str) -> dict[str, str] | None:
        with self._books() as books:
            found = books.execute(f"{_PAYMENTS} WHERE reference = ?", [reference]).fetchone()
        return {"id": found["id"]} if found else None

    def payments(self, order: str | None = None) -> list[dict[str, str]]:
        with self._books() as books:
            return [dict(row) for row in books.execute(f"{_PAYMENTS} WHERE order_id = coalesce(?, order_id)", [order])]

    def is_refunded(self, order: str, expected: Decimal) -> Evidence:
        """Check the total refunded, which reveals both a missing payment and a duplicate one."""
        if (refunded := Decimal(self.order(order)["refunded"])) != expected:
            raise ValueError(message("demo.wrong_total", refunded=refunded, expected=expected))
        return Evidence(message("demo.total", refunded=refunded))

    @contextmanager
    def _books(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._database)) as books:
            books.row_factory = sqlite3.Row
            books.executescript(_SCHEMA)
            with books:
                books.executemany("INSERT OR IGNORE INTO orders (id, total) VALUES (?, ?)", ORDERS.items())
                yield books
