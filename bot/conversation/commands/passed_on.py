"""Passes a message to a run or, while the run is held, between its requester and its operators."""

from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Message
from handrail.bot.access.guest_view import has_reached_no_operator
from handrail.bot.conversation.attachments import uploads_of
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.commands.base import Control, control
from handrail.bot.conversation.commands.reply import awaits_a_reply, offer_to_send, reads_as_talk
from handrail.bot.conversation.commands.takeovers import held_among, parse_with_text
from handrail.bot.conversation.contents import contents_of
from handrail.bot.conversation.held_runs import HeldMessage
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.target import LISTED, nearby
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer
from handrail.bot.delivery.attention import EVENTS_READ
from handrail.bot.delivery.passed_on import PassedOnRouter
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import notices
from handrail.bot.wording import passed_on as wording
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.roles import OPERATOR, is_a_person
from handrail.runtime.status import Status
from handrail.storage.records.events import EventKind
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import events, outbox, requests, runs
from handrail.storage.transaction import Tx


async def pass_on(context: Context, turn: Turn, run: RunRecord, request_id: str = "") -> Response:
    assert isinstance(turn.incoming, Message), "only what is typed is passed on"
    return await _tell(context, turn, await context.runtime.status(run_name(run.id)), turn.incoming.text, request_id)


async def respond(context: Context, turn: Turn, held: HeldMessage, answer: Response) -> Response:
    """`answer` is what the bot has to say to the message itself, which has changed nothing."""
    if not held.is_passed_on:
        return _joined(await _say_it_stays_here(context, turn, held.run, answer), answer)
    # Under an id of its own, so that a message which is handled again after a crash still gets its answer.
    passed = await pass_on(context, turn, held.run, f"{turn.incoming.id} passed on" * held.is_also_for_bot)
    if held.has_other_runs and passed.reply:
        which = note(turn.words("passed_on.taken_for", run=run_name(held.run.id)))
        passed = _joined(passed, replace(passed, reply=which))
    return _joined(answer, passed)


def _joined(first: Response, second: Response) -> Response:
    acted = first.acted or second.acted
    if not (first.reply and second.reply):
        return replace(first if first.reply else second, acted=acted)
    body, buttons = first.reply.body + paragraphs(second.reply.title) + second.reply.body, first.reply.buttons
    return replace(first, reply=replace(first.reply, body=body, buttons=buttons or second.reply.buttons), acted=acted)


async def _say_it_stays_here(context: Context, turn: Turn, run: RunRecord, answer: Response) -> Response:
    """In a shared chat each person is told once until they next reply, so that colleagues can talk there."""
    assert isinstance(turn.incoming, Message), "only what is typed is an aside"
    words, incoming, takeover = turn.words, turn.incoming, run.open_takeover
    if answer.reply and not (takeover and takeover.owner == incoming.sender):
        return Response()
    key, was_told = await context.store.quick_read(partial(_reminder_of, turn, run))
    is_talk_of_replying = reads_as_talk(incoming.text)
    may_be_meant_to_go = incoming.files or is_talk_of_replying or answer.reply or awaits_a_reply(turn, run)
    is_once = not (incoming.private or may_be_meant_to_go)
    if is_once and was_told:
        return Response()
    why = wording.not_passed_on(words, run, incoming.sender)
    lines = [words("aside.talk") if is_talk_of_replying and takeover else why, words("aside.once") * is_once]
    if run.state is State.HELD and (run.origin or run.guest_origin):
        response = await offer_to_send(context, turn, run, incoming.text, *lines)
    else:
        response = Response(note(*lines), run.id)
    return replace(response, then=partial(requests.add, request_id=key, run_id=run.id) if is_once else None)


def _reminder_of(turn: Turn, run: RunRecord, tx: Tx) -> tuple[str, bool]:
    """Returns the key under which it is remembered that the sender has been told, and whether it is stored."""
    assert run.hold, "an aside is written in a takeover's thread"
    sender, latest = turn.incoming.sender, events.latest_of_kinds(tx, run.id, [EventKind.PASSED_ON], EVENTS_READ)
    their_last = next((each.id for each in latest if each.actor == sender), 0)
    key = f"aside {run.hold.id} {bool(run.open_takeover)} {turn.incoming.place.chat} {sender} {their_last}"
    return key, requests.run_of(tx, key) is not None


async def _tell(context: Context, turn: Turn, run: Status, text: str, request_id: str = "") -> Response:
    words, incoming, number = turn.words, turn.incoming, run_number(run.id)
    if not (text.strip() or uploads_of(turn)):
        return Response(note(words("usage.tell", run=run.id)), number)
    contents, read = await contents_of(context, turn, text), partial(runs.get, run_id=number)
    if contents.problem and incoming.sender != run.requester:
        return Response(note(contents.problem, words("reply.nothing_sent")), number)
    try:
        await context.runtime.tell(
            run.id,
            contents.text,
            files=contents.files,
            origin=turn.origin,
            actor=incoming.sender,
            request_id=request_id or incoming.id,
        )
    except ControlRefused as error:
        if error.code != "needs_reply":
            return Response(note(words("message.too_late", run=run.id)), number)
        refusal = words("refusal.needs_reply", run=run.id)
        return await offer_to_send(context, turn, await context.store.read(read), text, refusal)
    record = await context.store.read(read)
    if not record.hold or record.hold.handed_back:
        wants_a_control = turn.command.verb in (Intent.STOP, Intent.TAKEOVER)
        offer = (words.command_button(turn.command.verb, run.id),) if wants_a_control else ()
        lines = notices.what_became_of_it(words, run, listens=context.free_text.listens(record))
        of_files = contents.problem or words("passed_on.only_names") * bool(contents.files)
        card = note(*lines, of_files, words("told.not_stopped") * wants_a_control, buttons=offer)
        return Response(card, number, acted=True)
    passed = await context.store.read(partial(_what_became_of_it, context, turn, record))
    is_a_control = turn.command.verb in (Intent.STOP, Intent.RESUME) and not request_id
    said = [words("takeover.only_they", run=run.id) * is_a_control, passed, contents.problem]
    refused = RefusalRecord(Grounds.NO_ROLE, role=OPERATOR) if is_a_control and turn.command.sure else None
    return Response(note(*said) if any(said) else None, number, acted=True, refused=refused)


def _what_became_of_it(context: Context, turn: Turn, run: RunRecord, tx: Tx) -> str:
    """Says who gets the message that has just been sent, or nothing if its writer will see it passed on."""
    words, incoming, sender = turn.words, turn.incoming, turn.incoming.sender
    sent = [each for each in events.latest_of_kinds(tx, run.id, [EventKind.PASSED_ON], LISTED) if each.actor == sender]
    router = PassedOnRouter(tx, context.audiences, run, sent[0], words.now) if sent else None
    is_read_here = bool(router and router.is_read_where_written)
    is_talk = (isinstance(incoming, Message) and incoming.for_others) or turn.command.verb == Intent.STATUS
    if router and (router.is_repeated_where_written or (is_read_here and is_talk and sender == run.requester)):
        return ""
    how, owner = "read_here" if is_read_here else "passed", run.hold and run.hold.owner
    if sender == run.requester != owner:
        is_cut_off = router and router.theirs and all(outbox.dead_chat(tx, each.chat) for each in router.theirs)
        if is_cut_off or (not owner and has_reached_no_operator(tx, run)):
            return words("takeover.kept_unreached")
        return words(f"takeover.{how}", who=words.person(owner)) if owner else words(f"takeover.{how}_unclaimed")
    if not run.origin:
        return words("takeover.no_chat", run=run_name(run.id))
    if not is_a_person(run.requester):
        return words("takeover.passed_to_its_chat", run=run_name(run.id))
    return words(f"takeover.{how}", who=words.person(run.requester))


def _applies(context: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    return any(run.open_takeover or context.free_text.listens(run) for run in nearby(tx, viewer, thread))


def _held_or_live(_: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    return held_among(candidates) or [run for run in candidates if run.state.live] or candidates[:1]


COMMANDS = (
    control(
        "tell",
        Control(_tell, _held_or_live, needs_text=True),
        parse=parse_with_text,
        button=None,
        applies=_applies,
        names_a_person=True,
        quotations="kept",
    ),
)
