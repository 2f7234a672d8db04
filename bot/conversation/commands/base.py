"""What all controls share. A control is a command that changes one run, such as `stop`, `resolve` or `claim`.

The runtime decides who may use a control, and whether the run's state allows it. This module finds the run that is
meant, asks for confirmation when the message is not clear, and words the runtime's refusals.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict

from handrail.adapters.messages import Button, Card
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.status import pick_one
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import NUMBER, RUN, CommandSpec, Context, is_sure_or_from_requester
from handrail.bot.conversation.target import Preference, choose, in_trouble, just_discussed, queue_of
from handrail.bot.conversation.text import fold, narrow, split_leading_run, unquoted
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import next_steps
from handrail.bot.wording import queue as queue_wording
from handrail.bot.wording.actions import effects_of
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.names import call_name
from handrail.bot.wording.status import cause, in_whose_hands, state_with_age, title
from handrail.runtime.errors import ControlRefused, NotAllowed, RequestRefused, UnknownTask
from handrail.runtime.ids import run_name
from handrail.runtime.refusals import refusal_in
from handrail.runtime.status import Status
from handrail.storage.records.runs import Cause, RunRecord
from handrail.storage.tables import runs

REVISION = f"@{NUMBER}"

_QUESTION_END = pattern(r"(\?|{question_particle})\s*$")
_NOT_A_COMMAND = pattern("{not_a_command}")
_NOT_YET = pattern(r"{not_yet}|.*(\?|{question_particle})", re.IGNORECASE | re.DOTALL)
_UNSURE = pattern(r"\?|{unsure}", re.IGNORECASE)
_SEND_ALL = pattern(r"(@[0-9]+ )?{send_all}\s*(?:[:：]\s*|[.。!]?$|(?=[\"“'‘「]))", re.IGNORECASE)
_AFTER_A_REFUSAL = {
    "running": "stop",
    "using_it": "stop",
    "stopping": "status",
    "stopped_already": "resume",
    "undoing": "status",
    "not_higher": "budget",
    "owner_decides": "takeover",
}


class Unreadable(Exception):
    """The arguments do not fit the control, so the reply is its usage."""


@dataclass(frozen=True)
class Control:
    """The handler of a control. Its verb needs a message under `[command]` and one under `[usage]`."""

    act: Callable[[Context, Turn, Status, str], Awaitable[Card | Response | None]]
    """It is given the run and the arguments. It acts and returns None, or else returns what to say."""
    prefer: Preference = in_trouble
    for_operators: bool = False
    """The runtime allows it only to operators, and sends its notice to the run's owner too."""
    continues_the_run: bool = False
    """Its notice goes to the run's own chat and not to the owner, even when the owner sent it."""
    needs_text: bool = False
    """A list of runs to pick from has no buttons for it."""

    async def __call__(self, context: Context, turn: Turn) -> Response:
        words, command = turn.words, turn.command
        # Arguments are not compared with the runs' goals, and nor is a clear "pause". Only a guess is.
        searching = turn if command.plain and not command.sure else replace(turn, command=replace(command, rest=""))
        chosen = await context.store.read(lambda tx: choose(tx, searching, self.prefer))
        if len(chosen) > 1 and command.plain and command.verb in (Intent.STOP, Intent.RESUME):
            # "Stop it" may well mean the run that was just asked about, but that is a guess, to be confirmed.
            topic = await context.store.read(lambda tx: just_discussed(tx, turn, asked_about=True))
            if meant := [run for run in chosen if topic and run.id == topic.id]:
                chosen, turn = meant, replace(turn, command=replace(command, sure=False))
        if len(chosen) != 1:
            return Response(await self._ask_which(context, turn, chosen))
        run = await context.runtime.status(run_name(chosen[0].id))
        try:
            instead = await self.act(context, turn, run, "" if command.plain else command.rest.strip())
        except NotAllowed as error:
            instead = Response(note(self._who_may(turn, run)), chosen[0].id, refused=refusal_in(error, command.verb))
        except UnknownTask as error:
            instead = note(words("cause.task_missing", task=error.name))
        except ControlRefused as error:
            instead = _refusal(turn, await context.runtime.status(run.id), error)
        except (Unreadable, RequestRefused):
            instead = note(words(f"usage.{command.verb}", run=run.id), words("control.nothing_changed"))
        if instead:
            return instead if isinstance(instead, Response) else Response(instead, chosen[0].id)
        record = await context.store.read(lambda tx: runs.get(tx, chosen[0].id))
        is_owners = self.for_operators or (record.hold and record.hold.owner == turn.incoming.sender)
        owner = context.audiences.of_owner(record) if is_owners and not self.continues_the_run else []
        sees_notice = any(place.chat in turn.viewer.chats for place in context.audiences.of_run(record) + owner)
        done = words("notice.resumed" if command.verb == Intent.RESUME else "control.recorded", run=run.id)
        reply = note(done, buttons=(words.details_button(run.id),))
        return Response(None if sees_notice else reply, chosen[0].id, acted=True)

    async def _ask_which(self, context: Context, turn: Turn, chosen: list[RunRecord]) -> Card:
        words, verb = turn.words, turn.command.verb
        if verb == Intent.RESUME and chosen and not any(run.state in next_steps.RESUMABLE for run in chosen):
            return note(words("control.nothing_to_resume"))
        if (
            verb == "claim"
            and chosen
            and (queue := await context.store.read(partial(queue_of, turn=turn))).unclaimed > 1
        ):
            return queue_wording.listing(words, queue)
        heading, buttons = words("runs.which"), not self.needs_text
        return await context.store.read(lambda tx: pick_one(tx, turn, chosen, verb, heading, with_buttons=buttons))

    def _who_may(self, turn: Turn, run: Status) -> str:
        words = turn.words
        if run.requester == turn.incoming.sender and run.reason and run.reason.cause is Cause.VERSION_CHANGED:
            return words("control.operator_only", run=run.id)
        key = "control.operators_only" if self.for_operators else "control.not_allowed"
        return words(key, run=run.id, command=words(f"command.{turn.command.verb}"))


def parse_control(line: CommandLine, fits: Callable[[str], object] | None = None) -> Command | None:
    """Without a run's id or a slash, the arguments must pass `fits`. Otherwise it is talk: "close the ticket"."""
    if not line.tail:  # One word may yet be the answer to a run's question.
        return replace(line.command(rest=line.text), sure=not ends_in_a_question(line.rest), plain=True)
    run, arguments = split_leading_run(line.rest)
    return line.command(run, arguments) if run or line.explicit or (fits and fits(arguments)) else None


control = partial(CommandSpec, parse=parse_control, button=RUN, is_control=True)
"""A `CommandSpec` with the defaults of a control."""


def parse_where_it_applies(line: CommandLine, *, sure: bool = True) -> Command | None:
    """Accept any words after the command word, but only where the command's `applies` holds."""
    if _NOT_A_COMMAND.match(line.whole):
        return None
    return replace(line.command(), sure=sure, otherwise=line.read_plain(line.text))


def is_set_off(line: CommandLine) -> bool:
    """With no id, "reject rate is high" is talk. A colon, quotes or `send-all` after the word make it a command."""
    has_colon = ":" in line.separator or "：" in line.separator
    return has_colon or unquoted(line.rest) != line.rest.strip() or split_send_all(line.rest)[0]


def is_from_requester_or_owner(turn: Turn) -> bool:
    """The `is_for_bot` of a control whose word, said alone, is also everyday talk, as in "close!"."""
    if not turn.command.plain:
        return is_sure_or_from_requester(turn)
    return turn.is_from_requester or any(
        run.hold and run.hold.owner == turn.incoming.sender for run in turn.thread.runs
    )


def is_unsure(text: str) -> bool:
    """Whether the text holds a question, a condition or a denial."""
    return bool(_UNSURE.search(narrow(text)))


def ends_in_a_question(text: str) -> bool:
    return bool(_QUESTION_END.search(fold(text)))


def puts_it_off(text: str) -> bool:
    """Whether a note or a reason reads as "not now". Text in quotes never does."""
    return unquoted(text) == text.strip() and bool(_NOT_YET.fullmatch(narrow(text).strip()))


def split_send_all(text: str) -> tuple[bool, str]:
    match = _SEND_ALL.match(text)
    return (True, f"{match[1] or ''}{text[match.end() :]}".strip()) if match else (False, text)


def split_revision(text: str) -> tuple[int | None, str]:
    """A button that confirms something names the revision of the run that it was offered for."""
    match = re.fullmatch(f"@({NUMBER})(?: ({NUMBER}))?", text)
    return (int(match[1]), match[2] or "") if match else (None, text)


class Sender(TypedDict):
    actor: str
    request_id: str


def sent_by(turn: Turn) -> Sender:
    return {"actor": turn.incoming.sender, "request_id": turn.incoming.id}


def is_clearly_meant(turn: Turn, run: Status) -> bool:
    """An operator can see every run, so their bare word in private does not clearly mean somebody else's."""
    is_theirs = turn.incoming.sender in (run.requester, run.owner, run.releaser)
    return bool(turn.command.run or turn.thread.runs) or turn.incoming.place.chat == run.chat or is_theirs


def is_confirmation(run: Status, text: str) -> bool:
    revision, _ = split_revision(text)
    if revision is not None and revision != run.revision:
        raise ControlRefused("stale", run.id)
    return revision is not None


def confirm(turn: Turn, run: Status, button: Button | None = None) -> Card:
    """Ask before acting. By default the button repeats the command for this run."""
    words, verb = turn.words, turn.command.verb
    question = [title(run), words(f"control.confirm_{verb}", run=run.id)]
    return Card(body=paragraphs(question), buttons=(button or words.command_button(verb, run.id),))


def with_next_steps(turn: Turn, run: Status, text: str) -> Card:
    words = turn.words
    advice = next_steps.way_out(words, run) or [*effects_of(words, run)]
    return Card(body=paragraphs(text, advice), buttons=next_steps.buttons(words, run))


def _refusal(turn: Turn, run: Status, error: ControlRefused) -> Card:
    words = turn.words
    values = {name: clip(value, 300) for name, value in error.values.items()} | {"state": state_with_age(words, run)}
    values |= {key: words.person(values[key]) for key in ("owner", "person") if key in values}
    if error.code in ("held_already", "with_operators"):
        values["hands"] = in_whose_hands(words, run)
    values |= {"action": call_name(words, values["action"])} if "action" in values else {}
    if "status" in values:
        values["status"] = words(f"action_state.{values['status'].replace(' ', '_')}")
    text = words(f"refusal.{error.code}", **values)
    if error.code == "stale" and run.reason:  # The new buttons may be about another action than the old ones were.
        text = f"{text}\n{cause(words, run)}"
    if error.code in ("must_resolve", "must_raise", "outcome_unknown", "stale", "reported"):
        return with_next_steps(turn, run, text)
    if error.code == "hand_back_first":
        return note(text, buttons=(words.command_button("handback", run.id, f"@{run.revision}"),))
    verb = _AFTER_A_REFUSAL.get(error.code)
    return note(text, buttons=(words.command_button(verb, run.id),) if verb else ())
