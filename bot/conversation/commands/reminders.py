"""`remind`: asking the bot to remind whoever a run is waiting for."""

import re
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Message
from handrail.bot.access.awaited import Awaited, awaited_by, other_than
from handrail.bot.conversation.commands.followers import (
    may_be_about_a_run,
    parse_with_a_run,
    sees_only_as_member,
    without_its_word,
)
from handrail.bot.conversation.commands.status import pick_one
from handrail.bot.conversation.relevance import matching
from handrail.bot.conversation.spec import RUN, CommandSpec, Context
from handrail.bot.conversation.target import SEARCHED, choose
from handrail.bot.conversation.text import fold
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.delivery.reminders import INTERVAL, Reminders, Report
from handrail.bot.wording import reminders as wording
from handrail.bot.wording import status as run_status
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.status import summarise
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import open_cards, runs
from handrail.storage.transaction import Tx

NAMED = 5

_HANDLE = re.compile(r"(?<!\S)@\S+")


async def _remind(context: Context, turn: Turn) -> Response:
    meant = await context.store.read(partial(_run_meant, context, without_its_word(turn)))
    return meant if isinstance(meant, Response) else await context.store.write(partial(_send, context, turn, meant.id))


def _run_meant(context: Context, turn: Turn, tx: Tx) -> RunRecord | Response:
    """Returns the run, or else the question that must be answered before anyone is disturbed."""
    words, command, people = turn.words, turn.command, context.people
    typed = fold(command.rest)
    mentioned = set(turn.incoming.mentions if isinstance(turn.incoming, Message) else ())

    def is_named(awaited: Awaited) -> bool:
        return fold(awaited.role) in typed or not mentioned.isdisjoint(awaited.accounts)

    def waiting_for_others(_: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
        waiting = [
            (run, awaited)
            for run in candidates[:SEARCHED]
            if run.state.live
            for awaited in awaited_by(summarise(tx, run), people)
            if other_than(people, awaited.accounts, turn.incoming.sender)
        ]
        by_name = [(run, awaited) for run, awaited in waiting if is_named(awaited)]
        return list({run.id: run for run, _ in by_name or waiting}.values())

    without_names = replace(turn, command=replace(command, rest=_HANDLE.sub("", command.rest)))
    chosen = choose(tx, without_names, waiting_for_others)
    if len(chosen) != 1:
        if chosen and not waiting_for_others(turn, chosen):
            return Response(Card(body=paragraphs(words("remind.nobody_here"))))
        return Response(pick_one(tx, turn, chosen, "remind", words("remind.which")))
    [run], summary = chosen, summarise(tx, chosen[0])
    if sees_only_as_member(tx, turn.viewer, run):
        return Response(Card(run_status.title(summary), paragraphs(words("remind.ask_there", run=summary.id))), run.id)
    # "Remind everyone to eat" begins with the word too, and says nothing of this run.
    names_them = any(map(is_named, awaited_by(summary, people)))
    is_about_it = command.plain or command.run or not typed or names_them or matching(command.rest, [run])
    if not (command.sure and is_about_it) and (button := wording.remind_button(words, summary)):
        return Response(Card(run_status.title(summary), paragraphs(words("remind.confirm")), button), run.id)
    return run


def _send(context: Context, turn: Turn, run_id: int, tx: Tx) -> Response:
    run, words = runs.get(tx, run_id), turn.words
    reminders = Reminders(tx, context.audiences, run, turn.incoming.sender, words.now)
    report, status = reminders.send(turn.incoming.id), reminders.status
    lines = _what_was_done(context, turn, run, report)
    if report.own and not lines:
        card, copy_of = wording.what_is_needed(tx, words, run, status, report.own[0])
        return Response(
            replace(card, body=paragraphs(words("remind.only_you")) + card.body), run.id, question_id=copy_of
        )
    lines = lines or [words("remind.nobody"), run_status.state_with_age(words, status)]
    # An answer that offers the button among others has no row, and stays as it is.
    is_settled = report.sent and open_cards.find(tx, turn.viewer.chats, turn.incoming.ref)
    more = (words.command_button("remind", status.id),) if report.left else ()
    return Response(
        Card(run_status.title(status), paragraphs(lines), more), run.id, settles=lines[0] if is_settled else ""
    )


def _what_was_done(context: Context, turn: Turn, run: RunRecord, report: Report) -> list[str]:
    words = turn.words

    def names(accounts: list[str]) -> str:
        one_each = list({context.people.person_of(account): account for account in accounts}.values())
        return words.people(one_each[:NAMED], len(one_each))

    lines = []
    if report.sent:
        lines.append(words("remind.sent", who=names([person for each in report.sent for person in each.people])))
    elif report.too_recent:
        first = min(report.too_recent, key=lambda each: each.at)
        when = {"ago": words.ago(first.at), "duration": words.duration(first.at + INTERVAL - words.now)}
        lines.append(words("remind.too_recent", who=names(first.people), **when).strip())
    if report.left:
        lines.append(words("remind.left", count=report.left))
    if report.unreachable:
        lines.append(words("remind.unreachable", who=names(report.unreachable)))
    for role in dict.fromkeys(report.unheld):
        is_a_guest = role == REQUESTER and run.guest_origin
        lines.append(words("remind.guest", run=run_name(run.id)) if is_a_guest else words("remind.unheld", role=role))
    return lines


COMMANDS = (CommandSpec("remind", _remind, parse_with_a_run, button=RUN, applies=may_be_about_a_run),)
