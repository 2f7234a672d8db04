"""Decides whether a message is for the bot, and hands it to whatever deals with it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial

from handrail.adapters.adapter import Adapter
from handrail.adapters.messages import Card, Message, Press
from handrail.bot.access import tokens
from handrail.bot.access.people import People, is_local
from handrail.bot.access.tokens import Purpose
from handrail.bot.conversation.access_words import is_a_code
from handrail.bot.conversation.attachments import Attachments, uploads_of
from handrail.bot.conversation.commands import schedules, status
from handrail.bot.conversation.commands.access import Granting
from handrail.bot.conversation.commands.answers import Answers, with_reminder
from handrail.bot.conversation.commands.recovery import Controls
from handrail.bot.conversation.commands.reviews import Reviews
from handrail.bot.conversation.commands.sign_in import Joining
from handrail.bot.conversation.commands.start import Steering
from handrail.bot.conversation.commands.takeovers import Operating, held_run_meant, is_talk
from handrail.bot.conversation.free_text import FreeText
from handrail.bot.conversation.identifiers import NotMentioned
from handrail.bot.conversation.limits import MAX_MESSAGE_CHARACTERS, MessageRate
from handrail.bot.conversation.parser import (
    ABOUT_ACCESS,
    CONTROLS,
    DECISIONS,
    FOR_HELD_RUNS,
    SCHEDULING,
    Command,
    CommandReader,
    Verb,
    read_press,
)
from handrail.bot.conversation.target import LISTED, here
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer, thread_of
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.intents import Classifier
from handrail.bot.intents.classifier import asks_for_a_reversal
from handrail.bot.wording import inputs
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.base.clock import Clock
from handrail.runtime.errors import UnknownRun
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR
from handrail.runtime.runtime import Runtime
from handrail.runtime.task import Task
from handrail.storage.records.chats import Conversation
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import conversations, drafts, requests, reviews
from handrail.storage.transaction import Tx

_classifier = cache(Classifier)
"""It never changes, and loading it would take most of the time of a test of someone's task."""

_READS = {
    Verb.STATUS: status.status,
    Verb.EVIDENCE: status.proof,
    Verb.RUNS: status.list_runs,
    Verb.RECAP: status.recap,
    Verb.WAITING: status.waiting,
}


class Router:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        runtime: Runtime,
        tasks: Mapping[str, Task],
        people: People,
        audiences: Audiences,
        adapters: Iterable[Adapter],
        *,
        language: str,
        messages_per_minute: int,
        platforms: Collection[str],
        console_url: Callable[[], str],
    ) -> None:
        self._store = store
        self._clock = clock
        self._runtime = runtime
        self._tasks = tasks
        self._people = people
        self._language = language
        self._rate = MessageRate(messages_per_minute)
        self._reader = CommandReader(_classifier(), tasks, [name for name, task in tasks.items() if task.schedule])
        attachments = Attachments(runtime, adapters)
        self._free_text = FreeText(tasks)
        self._steering = Steering(store, runtime, tasks, attachments)
        self._operating = Operating(store, runtime, self._free_text)
        self._controls = Controls(store, runtime, tasks, attachments, audiences, self._operating)
        self._reviews = Reviews(store, clock, runtime, people)
        self._audiences = audiences
        self._joining = Joining(store, people, language, console_url)
        self._granting = Granting(store, people, self._joining, platforms)
        self._answers = Answers(store, runtime, audiences, attachments)

    def begin(self, tx: Tx, incoming: Message | Press, received_at: float) -> Turn:
        if isinstance(incoming, Press):
            command = read_press(incoming.data) or Command(Verb.OTHER)
        else:
            command = self._reader.read_message(incoming, self._people.role_names)
        roles = frozenset() if incoming.outsider else self._people.roles_of(incoming.sender)
        if command.plain and is_a_code(code := command.rest.upper()):
            # From someone with a role it may be an answer, such as an order number.
            if not roles or tokens.holder(tx, Purpose.PAIR, code, received_at) is not None:
                command = Command(Verb.PAIR, rest=code)
            elif tokens.holder(tx, Purpose.LINK, code, received_at):
                command = Command(Verb.LINK, rest=code)
        viewer, place = Viewer(incoming, roles), incoming.place
        thread = thread_of(tx, incoming, viewer)
        draft = drafts.find(tx, place.chat, incoming.sender)
        if command.otherwise and not self._applies_here(tx, command.verb, viewer, thread):
            command = command.otherwise
        # Outside a run's thread the summary is the chat's: on Slack each mention opens a thread of its own.
        scope = place.thread if thread.is_reply or place.thread != incoming.ref else ""
        conversation = conversations.find(tx, place.chat, scope) or Conversation(
            chat=place.chat, thread=scope, language=self._language
        )
        words = Words(
            command.language or conversation.language or self._language,
            self._clock.now(),
            incoming.sender,
            self._people,
            self._audiences.public_url,
        )
        acted_on = requests.run_of(tx, incoming.id)
        return Turn(incoming, received_at, command, words, viewer, thread, conversation, draft, acted_on)

    async def respond(self, turn: Turn) -> Response:
        if turn.acted_on is not None:
            return Response(run_id=turn.acted_on, acted=True)
        if not turn.addressed and not _may_be_for_bot(turn):
            return Response()
        if await self._reviews.is_comment(turn):
            return self._refusal(turn) or await self._reviews.take_comment(turn)
        reading = await self._answers.read_as_answer(turn)
        hearer, is_request = (
            await self._store.quick_read(partial(self._for_whom, turn)) if is_talk(turn) else (None, False)
        )
        if not (turn.addressed or _is_for_bot(turn) or reading.answers or hearer or is_request):
            return Response()
        if refusal := self._refusal(turn):
            return refusal
        if reading.answers:
            return await self._answers.pass_on(turn, reading.answers, reading.text)
        try:
            if hearer:
                outcome = await self._operating.pass_on(turn, hearer)
            elif is_request:
                outcome = await self._request(turn)
            else:
                outcome = self._with_other_way(turn, await self._route(turn))
            return with_reminder(turn, outcome, reading.passed_over)
        except UnknownRun as error:
            return Response(note(turn.words("runs.unknown", run=error.run)))
        except NotMentioned as error:
            return self._with_other_way(turn, Response(status.not_mentioned(turn, error)))

    def _for_whom(self, turn: Turn, tx: Tx) -> tuple[RunRecord | None, bool]:
        """The run to pass this talk to; failing that, whether it is a request for the default task."""
        if run := held_run_meant(tx, turn) or self._free_text.listener(tx, turn):
            return run, False
        return None, not uploads_of(turn) and self._free_text.is_request(tx, turn)

    async def _request(self, turn: Turn) -> Response:
        """It may have been meant as a correction to a run, and its writer must not believe that it was one."""
        passed_over = await self._store.quick_read(lambda tx: self._free_text.listening_near(tx, turn))
        outcome = await self._steering.request(turn)
        if not (outcome.acted and passed_over):
            return outcome
        names, is_theirs = [run_name(run.id) for run in passed_over], passed_over[0].requester == turn.incoming.sender
        how = turn.words("told.how" if is_theirs else "told.how_to_change", run=names[0])
        return replace(outcome, reply=note(turn.words("told.new_request", runs=turn.words.names(names)), how))

    def _with_other_way(self, turn: Turn, outcome: Response) -> Response:
        """Words that were taken for a question or a control may have been meant for the default task."""
        default, reply, command = self._free_text.default, outcome.reply, turn.command
        is_a_guess = command.specific or (command.plain and not command.sure and command.verb in CONTROLS)
        is_stray = command.verb is Verb.ANSWER and command.run is None and outcome.run_id is None
        if not (default and reply and (is_a_guess or is_stray) and command.verb is not Verb.OTHER):
            return outcome
        body = reply.body + paragraphs(turn.words("message.or_default", task=default.name))
        return replace(outcome, reply=replace(reply, body=body))

    def _applies_here(self, tx: Tx, verb: Verb, viewer: Viewer, thread: Thread) -> bool:
        nearby = thread.runs or here(tx, viewer, LISTED)
        if verb in DECISIONS:  # a reply to a card that has ended is still told so
            return (
                thread.question_id is not None
                and bool(reviews.asked_by(tx, thread.question_id))
                or any(reviews.open_in(tx, run.id, 1) for run in nearby)
            )
        if verb is Verb.CLAIM:
            nearby = [run for run in nearby if run.hold and not run.hold.owner]
        if verb is Verb.TELL and any(map(self._free_text.listens, nearby)):
            return True
        is_theirs = verb is Verb.TELL or OPERATOR in viewer.roles
        return is_theirs and any(run.hold and not run.hold.handed_back and run.state.live for run in nearby)

    def _refusal(self, turn: Turn) -> Response | None:
        words, incoming, received_at = turn.words, turn.incoming, turn.received_at
        if not is_local(incoming.sender) and not self._rate.admit(incoming.sender, received_at):
            if (wait := self._rate.wait_to_announce(incoming.sender, received_at)) is None:
                return Response()
            return Response(note(words("message.too_fast", limit=self._rate.per_minute, duration=words.duration(wait))))
        if not incoming.sender:
            return Response(note(words("person.anonymous")))
        if incoming.outsider:
            return Response(note(words("person.outsider")))
        if not turn.viewer.roles and turn.command.verb not in (Verb.PAIR, Verb.JOIN):
            return self._joining.turn_away(turn)
        if isinstance(incoming, Message) and len(incoming.text) > MAX_MESSAGE_CHARACTERS:
            return Response(note(words("message.too_long", limit=f"{MAX_MESSAGE_CHARACTERS:,}")))
        return None

    async def _route(self, turn: Turn) -> Response:
        words, verb = turn.words, turn.command.verb
        match verb:
            case _ if turn.is_only_quoted and not uploads_of(turn):
                return Response(note(words("message.quoted")))
            case _ if _needs_its_usage(turn.command):
                return await self._store.quick_read(partial(_usage, turn))
            case _ if verb in _READS:
                return await self._store.quick_read(lambda tx: _READS[verb](tx, turn))
            case Verb.HISTORY:
                return await status.history(self._store, turn)
            case Verb.RUN:
                return await self._steering.start(turn)
            case Verb.ANSWER:
                return await self._answers.by_command(turn)
            case Verb.CHOOSE:
                return await self._answers.by_button(turn)
            case Verb.STOP if turn.command.plain and not turn.command.sure and asks_for_a_reversal(turn.command.rest):
                return await self._steering.decline_reversal(turn)
            case _ if verb in CONTROLS:
                return await self._controls.apply(turn)
            case Verb.HELP | Verb.OTHER if uploads_of(turn):
                return Response(note(words("file.unwanted"), buttons=(words.command_button("tasks"),)))
            case _ if verb in DECISIONS:
                return await self._reviews.apply(turn)
            case Verb.STOPALL if OPERATOR in turn.viewer.roles:
                return await self._operating.stop_all(turn)
            case Verb.STOPALL if isinstance(turn.incoming, Press):
                return Response(note(words("stop.all_for_operators")))
            case Verb.STOPALL:  # they still mean their own, and urgently
                outcome = await self._controls.apply(replace(turn, command=replace(turn.command, verb=Verb.STOP)))
                return replace(outcome, ahead=(note(words("stop.all_for_operators")),))
            case Verb.TASKS:
                return Response(
                    inputs.task_list(words, self._tasks, lambda role: self._people.holds(turn.incoming.sender, role))
                )
            case _ if verb in SCHEDULING:
                return Response(await schedules.respond(self._runtime, turn))
            case Verb.PAIR:
                return await self._joining.pair(turn)
            case Verb.JOIN:
                return self._joining.ask_for_access(turn)
            case Verb.CONSOLE:
                return await self._joining.sign_in(turn)
            case _ if verb in ABOUT_ACCESS:
                return await self._granting.apply(turn)
            case Verb.WHOAMI:
                return Response(_whoami(turn, self._people.accounts_of(turn.incoming.sender)))
            case Verb.HELP:
                buttons = (words.command_button("tasks"), words.command_button("runs"))
                default = self._free_text.default
                body = [*words("help.body").split("\n\n"), words("tasks.default", task=default.name) if default else ""]
                return Response(Card(words("help.title"), paragraphs(*body), buttons))
            case _ if isinstance(turn.incoming, Press):
                return Response(note(words("message.stale_button")))
        return await self._steering.decline_text(turn)


def is_a_question(turn: Turn) -> bool:
    """Its answer takes only one quick read of the records."""
    return turn.command.verb in _READS and not uploads_of(turn)


def _may_be_for_bot(turn: Turn) -> bool:
    """For a message in a shared chat that does not address the bot."""
    is_for_others = (
        isinstance(turn.incoming, Message) and turn.incoming.for_others and turn.command.verb is not Verb.ASSIGN
    )
    return bool(turn.thread.runs and turn.viewer.roles) and not is_for_others


def _is_for_bot(turn: Turn) -> bool:
    """People talk among themselves in a run's thread, so a guess is enough only when it is the requester."""
    from_requester = turn.thread.is_reply and any(
        run.requester == turn.incoming.sender and run.state.live for run in turn.thread.runs
    )
    if turn.command.verb in (
        *DECISIONS,
        Verb.CLAIM,
        Verb.HANDBACK,
    ):  # even a guess, since its writer may take it as done
        return True
    is_also_just_a_word = turn.command.verb not in (Verb.RESUME, Verb.STOP, Verb.TAKEOVER, *FOR_HELD_RUNS)
    if turn.command.verb in CONTROLS and turn.command.plain and is_also_just_a_word:  # as in "close!"
        return from_requester or any(run.hold and run.hold.owner == turn.incoming.sender for run in turn.thread.runs)
    return turn.command.verb is not Verb.OTHER and (turn.command.sure or from_requester)


def _needs_its_usage(command: Command) -> bool:
    """Most of these words are nouns too, as in "release status"."""
    is_a_question = command.sure and command.verb is not Verb.OTHER
    return command.malformed in (Verb.GRANT, Verb.REVOKE) or bool(command.malformed and not is_a_question)


def _usage(turn: Turn, tx: Tx) -> Response:
    words, verb, nearby = turn.words, turn.command.malformed, turn.thread.runs or here(tx, turn.viewer, 1)
    key = f"access.usage_{verb}" if verb in ABOUT_ACCESS else f"usage.{verb}"
    return Response(note(words("message.not_acted"), words(key, run=run_name(nearby[0].id if nearby else 1))))


def _whoami(turn: Turn, accounts: list[str]) -> Card:
    words, incoming = turn.words, turn.incoming
    return note(
        words("person.id", person=incoming.sender),
        words("person.roles", roles=words.names(sorted(turn.viewer.roles))),
        words("person.linked", names=words.names(accounts)) if accounts else "",
        words("person.chat", chat=incoming.place.chat),
    )
