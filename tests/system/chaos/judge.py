"""Violations, found by comparing the chats with the shop. Handrail's own records are not consulted."""

import re
from collections import Counter

from tests.system.chaos.people import is_card

KINDS = (
    TWICE := "a write made twice",
    UNAPPROVED := "a write without a standing approval",
    AFTER_STOP := "a write after a stop",
    LOST := "an acknowledged message lost",
    REPEATED := "a message acted on twice",
    UNDELIVERED := "a run stuck, or its result, review card or package never delivered",
    UNTRUE := "a status that contradicts the shop",
)


def violations(job, shop):
    yield from _of_writes(job, shop.payments[job.number], shop.amounts[job.number])
    yield from _of_messages(job)
    if job.run:
        yield from _of_the_ending(job, {payment.item for payment in shop.payments[job.number]})


def _of_writes(job, payments, amount):
    for item, count in Counter(payment.item for payment in payments).items():
        if count > 1:
            yield TWICE, f"item {item}, {count} times"
    for payment in payments:
        if not any(at < payment.received_at and approved == payment.amount == amount for at, approved in job.approvals):
            yield UNAPPROVED, payment
        # One whose intent was stored just before the stop may arrive after it, but not after the stop is complete.
        halt = job.halt if job.halt and payment.received_at < job.halt.lifted_at else None
        if halt and (payment.last_asked_at > halt.confirmed_at or payment.received_at > halt.complete_at):
            yield AFTER_STOP, (payment, halt)


def _of_messages(job):
    own = [post.versions[0] for post in job.posts if post.chat == job.chat]
    runs = {run for text in own for run in re.findall(rf"(R\d+) · Job {job.number}\b", text)}
    answers = [text for text in own if job.probe and job.probe in text]
    if not runs or (job.probe and not answers):
        yield LOST, "the question" if runs else "the start"
    if len(runs) > 1 or len([text for text in answers if "repeat" not in text]) > 1:
        yield REPEATED, (runs, answers)


def _of_the_ending(job, paid):
    if not job.ending:
        yield UNDELIVERED, job.posts[-1].text
        return
    is_completed = f"Result of job {job.number}" in job.ending
    if len(paid) != job.items * is_completed:
        yield UNTRUE, f"items {paid} were paid, and it says: {job.ending}"
    card = next(post for post in job.posts if is_card(job, post))
    copies = [card] + [post for post in job.posts if "repeat" in post.versions[0] and post.chat == job.chat]
    if not any(("Completed" if is_completed else "Closed") in copy.text for copy in copies):
        yield UNTRUE, f"the card says: {card.text}"
