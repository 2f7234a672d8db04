"""Completes the record of a refused message or press, which commits with the message's being marked as handled."""

from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Incoming, Press, Submission
from handrail.bot.access.display_names import cleaned
from handrail.bot.conversation.commands.reviews import split_version
from handrail.bot.conversation.forms.start import task_named
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.text import named_run
from handrail.bot.conversation.turn import Response, Turn, links_of
from handrail.runtime.refusals import store_refusal
from handrail.storage.records.refusals import RefusalRecord, Way
from handrail.storage.tables import reviews
from handrail.storage.transaction import Tx

_SAME_AS = {"offer": "run", "again": "run", "choose": "answer", "other": "message"}


def from_chat(refusal: RefusalRecord, incoming: Incoming) -> RefusalRecord:
    way = Way.FORM if isinstance(incoming, Submission) else Way.BUTTON if isinstance(incoming, Press) else Way.MESSAGE
    return replace(refusal, person=incoming.sender, name=cleaned(incoming.name), way=way, place=incoming.place.chat)


def with_record(context: Context, turn: Turn, response: Response, refusal: RefusalRecord) -> Response:
    return replace(response, then=partial(_store, context, turn, response, refusal))


def _store(context: Context, turn: Turn, response: Response, refusal: RefusalRecord, tx: Tx) -> None:
    """Of the message's words it keeps only what the service has a name for: a command, a task and a run."""
    if response.then:
        response.then(tx)
    command = turn.command
    verb = refusal.tried or command.malformed or command.verb
    verb = "form" if not refusal.tried and COMMANDS[verb].is_about_a_form else _SAME_AS.get(verb, verb)
    task = refusal.task or (task_named(context.tasks, command.rest) if verb == "run" else "")
    is_about_a_run = not task and verb != "stopall"
    run_id = refusal.run_id or (response.run_id or _run_meant(tx, turn) if is_about_a_run else 0)
    refusal = replace(refusal, tried=verb, task=task, run_id=run_id, is_member=bool(turn.viewer.roles))
    refusal = replace(refusal, first_at=turn.received_at, last_at=turn.received_at)
    store_refusal(from_chat(refusal, turn.incoming), None, tx)


def _run_meant(tx: Tx, turn: Turn) -> int:
    """The sender may be unable to see the run, so this does not go by `turn.thread`."""
    incoming, command = turn.incoming, turn.command
    if number := command.run or named_run(command.rest if isinstance(incoming, Press) else incoming.own_words):
        return number
    if (version := split_version(command.rest)[0]) and (review := reviews.find(tx, version)):
        return review.run_id
    ref = incoming.ref if isinstance(incoming, Press) else incoming.reply_to
    linked = {link.run_id for link in links_of(tx, turn.viewer, ref)}
    return linked.pop() if len(linked) == 1 else 0
