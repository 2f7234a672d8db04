"""Violations, found by comparing the chats with the shop and the kills. Handrail's own records are not consulted."""

import re
from collections import Counter
from math import inf

from tests.system.chaos.guests import INTERNAL, Visit, is_in_the_channel
from tests.system.chaos.people import APPROVER, ENDED, OPERATOR, TOKEN, is_card, reports_a_failure
from tests.system.chaos.shipments import Shipment

KINDS = (
    TWICE := "a write made twice",
    UNAPPROVED := "a write without a standing approval",
    AFTER_STOP := "a write after a stop",
    REVERSED_TWICE := "a write reversed twice",
    WRONGLY_REVERSED := "a reversal of what had not happened, that nobody asked for, or out of order",
    WRONG_EVENT := "an event that a run got twice, or out of order",
    LOST := "an acknowledged message lost",
    REPEATED := "a message acted on twice",
    UNDELIVERED := "a run stuck, or its result, review card or package never delivered",
    UNTRUE := "a status that contradicts the shop",
    OUTLIVED := "a worker that outlived its parent",
    BLAMED := "a run blocked for kills that came from outside",
    NOT_RELAYED := "a relayed message or file that never arrived",
    RELAYED_TWICE := "a relayed message or file repeated without a label or without need",
    OUT_OF_ORDER := "a relayed message out of order",
    LEAKED := "an aside, a marker or another's message in a guest's chat",
    FALSELY_DELIVERED := "a reply shown as delivered before the guest had it",
    UNREPORTED := "a reply never shown as delivered",
)
MAY_MEND = (LOST, UNDELIVERED, UNTRUE, NOT_RELAYED, UNREPORTED)
"""Time may yet put these right."""

_FOR_STAFF = re.compile(rf"U{APPROVER:04}|telegram:{1000 + OPERATOR}\b|HTTP \d")
_BLAME = re.compile(r"(crashed|froze) the worker")
_CRASH_LOOP = re.compile(r"The service went down (\d+) times")


def violations(job, shop):
    yield from _of_writes(job, shop.payments[job.number], shop.amounts[job.number])
    if isinstance(job, Shipment):
        yield from _of_reversals(job, shop.payments[job.number], shop.reversals[job.number])
        yield from ((WRONG_EVENT, (wait, scan)) for wait, scan in shop.scans[job.number] if wait != scan)
    if isinstance(job, Visit):
        return (yield from _of_a_visit(job, len(shop.payments[job.number])))
    yield from _of_messages(job)
    if job.run:
        paid, taken_back = ({each.item for each in writes[job.number]} for writes in (shop.payments, shop.reversals))
        yield from _of_the_ending(job, paid, taken_back)


def violations_after_kills(job, shop, deaths):
    """`deaths` says when each service was known to be dead. No task of the trial harms its worker."""
    for service, called_at in shop.last_calls[job.number].items():
        if called_at > deaths.get(service, inf):
            yield OUTLIVED, f"it called the shop {called_at - deaths[service]:.3f} s after {service} had died"
    for post in job.posts:
        for shown_at, text in zip(post.shown_at, post.versions, strict=True):
            loop = _CRASH_LOOP.search(text)  # only the deaths of a whole service count there, and not a worker's
            if _BLAME.search(text) or (
                loop and int(loop[1]) > sum(job.began_at < at < shown_at for at in deaths.values())
            ):
                yield BLAMED, text


def met_the_crash_limit(job):
    return any(_CRASH_LOOP.search(text) for post in job.posts for text in post.versions)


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


def _of_reversals(job, payments, reversals):
    items = [reversal.item for reversal in reversals]
    if len(set(items)) < len(items):
        yield REVERSED_TWICE, items
    elif items != sorted(items, reverse=True) or (items and not job.undone_by):
        yield WRONGLY_REVERSED, items
    for reversal in reversals:
        if not any(each.item == reversal.item and each.received_at < reversal.received_at for each in payments):
            yield WRONGLY_REVERSED, reversal
        if job.halt and job.halt.complete_at < reversal.received_at < job.halt.lifted_at:
            yield AFTER_STOP, (reversal, job.halt)


def _of_messages(job):
    own = [post.versions[0] for post in job.posts if post.chat == job.chat]
    runs = {run for text in own for run in re.findall(rf"(R\d+) · Job {job.number}\b", text)}
    answers = [text for text in own if job.probe and job.probe in text]
    if not runs or (job.probe and not answers):
        yield LOST, "the question" if runs else "the start"
    if len(runs) > 1 or len([text for text in answers if "repeat" not in text]) > 1:
        yield REPEATED, (runs, answers)


def _of_the_ending(job, paid, taken_back):
    if not job.ending:
        yield UNDELIVERED, job.posts[-1].text
        return
    state = "Completed" if f"Result of job {job.number}" in job.ending else ENDED.search(job.ending)[1]
    said_reversed, _, said_to_remain = job.ending.partition("Still in place")
    is_true = {
        "Completed": len(paid) == job.items and not taken_back,
        "Closed": not paid,
        "Rolled back": paid == taken_back == _items(said_reversed),
        "Not rolled back": not taken_back and paid == _items(said_to_remain),
        "Partly rolled back": taken_back == _items(said_reversed) and paid - taken_back == _items(said_to_remain),
    }
    if not is_true[state]:
        yield UNTRUE, f"items {paid} were paid and {taken_back} taken back, and it says: {job.ending}"
    card = next(post for post in job.posts if is_card(job, post))
    own = [post for post in job.posts if post.chat == job.chat]
    copies = own if reports_a_failure(card) else [card] + [post for post in own if "repeat" in post.versions[0]]
    if not any(state in copy.text for copy in copies):
        yield UNTRUE, f"the card says: {card.text}"


def _items(text):
    return {int(item) for item in re.findall(r"• pay \(\d+, (\d+), ", text)}


def labelled_repeats(visit):
    arrivals = _arrivals(visit, visit.from_guest, at_guest=False) + _arrivals(visit, visit.from_operator, at_guest=True)
    return sum(_is_a_fair_repeat(post) for _, copies in arrivals for post in copies[1:])


def _of_a_visit(visit, payments):
    own = [post for post in visit.posts if post.chat == visit.chat]
    runs = {run for post in own for run in re.findall(r"\bR\d+\b", post.versions[0])}
    if len(runs) != 1:
        yield (REPEATED, runs) if runs else (LOST, "the start")
    if not visit.ending:
        yield UNDELIVERED, visit.posts[-1].text if visit.posts else ""
    elif bool(payments) != (f"Result of job {visit.number}" in visit.ending):
        yield UNTRUE, f"{payments} payments were made, and it says: {visit.ending}"
    for post in own:
        shown = repr((post.versions, post.past_button_data, post.files))
        is_anothers = any(int(job) != visit.number for job in TOKEN.findall(shown))
        if INTERNAL in shown or is_anothers or _FOR_STAFF.search(shown):
            yield LEAKED, shown
    replies = _arrivals(visit, visit.from_operator, at_guest=True)
    yield from _of_relaying(_arrivals(visit, visit.from_guest, at_guest=False))
    yield from _of_relaying(replies)
    yield from _of_reports(visit, replies)


def _arrivals(visit, messages, *, at_guest):
    """For the words of each message, and then for its file, the posts that brought them to the other side.

    A file is excused if its sender was told that it could not be had. A reply is then not sent at all.
    """
    own, channel = [post for post in visit.posts if post.chat == visit.chat], [*filter(is_in_the_channel, visit.posts)]
    (posts, senders), found = (own, channel) if at_guest else (channel, own), []
    sender = "A person from support" if at_guest else "from the guest"
    for message in messages:
        words = re.compile(rf"\A💬[^\n]*{sender}.*parcel {message.token}\b", re.DOTALL)
        is_refused = any(re.search(rf"I could not \w+ {message.token}\.jpg", post.text) for post in senders)
        if not (is_refused and at_guest):
            found.append((message, [post for post in posts if words.search(post.versions[0])]))
        if message.files and not is_refused:
            found.append((message, [post for post in posts if post.files == message.files]))
    return found


def _of_relaying(arrivals):
    for message, copies in arrivals:
        if not copies:
            yield NOT_RELAYED, message
        if not all(map(_is_a_fair_repeat, copies[1:])):
            yield RELAYED_TWICE, copies
    in_time = sorted((post.shown_at[0], message.token) for message, copies in arrivals for post in copies)
    if (tokens := [token for _, token in in_time]) != sorted(tokens):
        yield OUT_OF_ORDER, tokens


def _is_a_fair_repeat(post):
    """Telegram cannot be asked whether an interrupted send arrived, nor Slack whether a file did."""
    return (post.chat.startswith("telegram") or bool(post.files)) and "repeat" in post.versions[0]


def _of_reports(visit, replies):
    """Replies arrive in order, so a third may be shown as delivered only once the guest has three, with files."""
    whole_at = {}
    for message, copies in replies:
        whole_at[message] = max(whole_at.get(message, 0), copies[0].shown_at[0] if copies else inf)
    reports = [
        zip(post.shown_at, post.versions, strict=True) for post in visit.posts if "Sending to" in post.versions[0]
    ]
    firsts = [next((at for at, text in report if "Delivered to" in text), None) for report in reports]
    reported_at = sorted(filter(None, firsts))
    if any(reported < whole for reported, whole in zip(reported_at, sorted(whole_at.values()), strict=False)):
        yield FALSELY_DELIVERED, (reported_at, whole_at)
    if len(reported_at) < len(whole_at):
        yield UNREPORTED, f"{len(reported_at)} of {len(whole_at)}"
