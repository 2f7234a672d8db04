"""Turns one message or button press into the bot's response.

The inbox stores each message and hands it over in its chat's order. `Router.begin` has the parser read it as a
`Command`, and looks up what surrounds it: the sender's roles, the runs of its thread, and the language to reply in.
Together these make a `Turn`.

`Router.respond` first decides whether the message is for the bot, since people also talk among themselves in a run's
thread, and whether its sender is let in. Then it checks whether something is waiting for these words. They may be a
value for a form, the answer to a run's question, a message for a run or its operator, or a request for a person
or the default task. Anything else goes to the handler in the `CommandSpec` of its verb. A guest's message takes none of
these paths: `guests/replies.py` has all that they can do.

A handler reads records or calls the runtime, and returns a `Response`. It posts nothing itself. The inbox queues the
reply in the transaction that marks the message handled, so a crash can neither lose the reply nor send a second one.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from handrail.adapters.adapter import Adapter, FieldErrors
from handrail.adapters.messages import Message, Press, Submission
from handrail.bot.access import tokens
from handrail.bot.access.people import People, is_local
from handrail.bot.access.rates import MessageRate
from handrail.bot.access.tokens import Purpose
from handrail.bot.conversation import cases, held_runs
from handrail.bot.conversation.attachments import Attachments, uploads_of
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.commands import answers, default_task, forms, passed_on, start
from handrail.bot.conversation.dialogs import Dialogs
from handrail.bot.conversation.forms.replies import form_meant
from handrail.bot.conversation.free_text import FreeText, is_free_text
from handrail.bot.conversation.guests import replies as guest_replies
from handrail.bot.conversation.identifiers import NotMentioned
from handrail.bot.conversation.inquiries.dispatch import Understood, understand
from handrail.bot.conversation.limits import MAX_MESSAGE_CHARACTERS
from handrail.bot.conversation.named_people import is_a_members_name
from handrail.bot.conversation.parser import CommandReader, read_press
from handrail.bot.conversation.references import References
from handrail.bot.conversation.refusals import with_record
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.conversation.spec import Context, Query
from handrail.bot.conversation.target import here
from handrail.bot.conversation.text import is_a_code
from handrail.bot.conversation.turn import Response, Turn, Viewer, thread_of
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.intents import Classifier
from handrail.bot.intents.inquiry import Inquiry
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.access import unlisted
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.lists import not_mentioned
from handrail.runtime.base.clock import Clock
from handrail.runtime.errors import UnknownRun
from handrail.runtime.ids import run_name
from handrail.runtime.refusals import noting, refusal_in
from handrail.runtime.roles import MEMBER
from handrail.runtime.runtime import Runtime
from handrail.runtime.task import Task
from handrail.storage.records.chats import Conversation
from handrail.storage.records.forms import FormRecord
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import conversations, requests
from handrail.storage.transaction import Tx

_classifier = cache(Classifier)
"""It is shared because it never changes, and loading it would take most of the time of a test of someone's task."""

_LOOSE = ("approve", "follow", "remind")
"""The words that follow these command words may say which run is meant."""


class Router:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        runtime: Runtime,
        tasks: Mapping[str, Task],
        people: People,
        audiences: Audiences,
        adapters: Sequence[Adapter],
        *,
        language: str,
        messages_per_minute: int,
        platforms: Collection[str],
        console_url: Callable[[], str],
        is_worker_prompt: Callable[[], bool],
    ) -> None:
        self._context = Context(
            store,
            clock,
            runtime,
            tasks,
            people,
            audiences,
            Attachments(runtime, adapters),
            References(adapters),
            Dialogs(adapters),
            FreeText(tasks),
            language,
            platforms,
            console_url,
            is_worker_prompt,
        )
        self._rate = MessageRate(messages_per_minute)
        scheduled = [name for name, task in tasks.items() if task.schedule]
        self._reader = CommandReader(_classifier(), tasks, scheduled, partial(is_a_members_name, people))
        self._guest_tasks = {name: task.for_guests() for name, task in tasks.items() if task.guests}
        # It knows no other task, person or role, so that how a message is read cannot give one away.
        self._guest_reader = CommandReader(_classifier(), self._guest_tasks)

    def begin(
        self, tx: Tx, incoming: Message | Press, received_at: float, member_of: frozenset[str] = frozenset()
    ) -> Turn:
        context = self._context
        is_guest = incoming.private and context.people.is_guest(incoming.sender)
        if isinstance(incoming, Press):
            command = read_press(incoming.data) or Command(Intent.OTHER)
        elif is_guest:
            command = guest_replies.read(self._guest_reader, incoming)
        else:
            command = self._reader.read_message(incoming, context.people.role_names)
        roles = frozenset() if incoming.outsider else context.people.roles_of(incoming.sender)
        if command.plain and is_a_code(code := command.rest.upper()):
            # From someone who is let in it may be an answer, such as an order number.
            if not (roles or is_guest) or tokens.holder(tx, Purpose.PAIR, code, received_at) is not None:
                command = Command("pair", rest=code)
            elif tokens.holder(tx, Purpose.LINK, code, received_at):
                command = Command("link", rest=code)
        place = incoming.place
        channel_of = frozenset(role for role in roles if context.people.channels.get(role) == place.chat)
        viewer = Viewer(incoming, roles, member_of, is_guest, channel_of)
        thread = thread_of(tx, incoming, viewer)
        applies = COMMANDS[command.verb].applies
        if command.otherwise and applies and not applies(context, tx, viewer, thread, command):
            command = command.otherwise
        # Outside a run's thread the summary is the chat's, because on some platforms each mention opens a thread.
        scope = place.thread if thread.is_reply or place.thread != incoming.ref else ""
        conversation = conversations.find(tx, place.chat, scope) or Conversation(
            chat=place.chat, thread=scope, language=context.language
        )
        words = Words(
            command.language or conversation.language or context.language,
            context.clock.now(),
            incoming.sender,
            context.people,
            context.audiences.public_url,
            context.audiences.zone,
            own_zone=context.people.directory.zone_of(incoming.sender) if incoming.private else "",
        )
        acted_on = requests.run_of(tx, incoming.id)
        form = form_meant(tx, incoming, thread) if _kind(incoming) == "typed" or is_guest else None
        tasks = context.tasks
        if is_guest:
            words, tasks = replace(words, listed=None, public_url=""), self._guest_tasks
        turn = Turn(incoming, received_at, command, words, tasks, viewer, thread, conversation, form, acted_on)
        if reply := forms.read_reply(tx, context, turn):
            return replace(turn, command=reply, words=replace(words, language=reply.language or words.language))
        return turn

    def is_quick(self, turn: Turn) -> bool:
        """Whether it can be answered while the platform waits to hear that it arrived."""
        is_from_the_records = is_a_question(turn) and not default_task.may_need_a_look_up(self._context, turn)
        return is_from_the_records or opens_a_dialog(turn)

    def awaits_a_forward(self, message: Message) -> bool:
        """The default task could do nothing with "explain this" if it started before the forward arrived."""
        is_a_comment = self._context.free_text.default and message.part and message.part.may_be_a_comment
        read = partial(self._reader.read, addressed=True)
        return bool(is_a_comment and message.addressed) and default_task.announces_a_forward(message, read)

    def field_errors(self, tx: Tx, submission: Submission, now: float) -> FieldErrors:
        return forms.field_errors(tx, self._context, self.begin(tx, submission, now))

    async def respond(self, turn: Turn) -> Response:
        with noting() as by_the_runtime:
            response = await self._route(turn)
        refusal = response.refused or next(iter(by_the_runtime), None)
        return with_record(self._context, turn, response, refusal) if refusal else response

    async def _route(self, turn: Turn) -> Response:
        spec = COMMANDS[turn.command.verb]
        if turn.acted_on is not None:
            closed = turn.command.rest.split()[0] if spec.is_about_a_form else ""
            return Response(run_id=turn.acted_on, acted=True, closes_form=closed)
        if _kind(turn.incoming) in ("edited", "automated", "late"):
            return self._decline(turn)
        if spec.is_about_a_form:
            return self._not_admitted(turn) or await spec.handler(self._context, turn)
        if turn.viewer.is_guest and spec.role is not None:
            return self._not_admitted(turn) or await guest_replies.respond(self._context, turn)
        read, held = self._context.store.quick_read, None
        if held_runs.may_be_about_one(turn):
            held = await read(partial(held_runs.held_message, self._context, turn))
        if _kind(turn.incoming) == "described" and not held:
            return self._decline(turn)
        if not turn.addressed and not _may_be_for_bot(turn):
            reminder = await read(partial(answers.not_taken, turn))
            if reminder.reply or not held:
                return reminder
            return self._not_admitted(turn) or await passed_on.respond(self._context, turn, held, Response())
        return forms.with_reminder(turn, await self._respond(turn, held))

    def _decline(self, turn: Turn) -> Response:
        """Say why a message that was not typed for the bot has no effect, if its sender may believe that it has."""
        is_awaited = not turn.is_only_quoted and (
            turn.is_from_requester or COMMANDS[turn.command.verb].is_for_bot(turn)
        )
        if not (turn.addressed or (_may_be_for_bot(turn) and is_awaited)):
            return Response()
        if _kind(turn.incoming) == "automated" and not (turn.viewer.roles or turn.viewer.is_guest):
            return Response()  # A platform cannot always tell such a sender from another bot, which might answer.
        return self._not_admitted(turn) or Response(note(turn.words(f"untyped.{_kind(turn.incoming)}")))

    async def _respond(self, turn: Turn, held: held_runs.HeldMessage | None) -> Response:
        context, spec = self._context, COMMANDS[turn.command.verb]
        reading = await answers.read_as_answer(context, turn)
        listener, is_request = None, False
        if is_free_text(turn) and not held:
            listener, is_request = await context.store.quick_read(partial(self._recipient, turn))
        is_for_bot = turn.addressed or spec.is_for_bot(turn)
        if not (is_for_bot or reading.answers or held or listener or is_request):
            return Response()
        if not_admitted := self._not_admitted(turn):
            return not_admitted
        try:
            if reading.answers:
                return await self._answer(turn, reading)
            if held:
                response = await self._in_a_takeover(turn, held, is_for_bot=is_for_bot)
            elif turn.command.verb == Intent.TAKEOVER and await context.store.read(partial(cases.is_asked_for, turn)):
                response = self._with_default_task_hint(turn, await cases.open_case(context, turn))
            elif listener:
                response = await passed_on.pass_on(context, turn, listener)
            else:
                understood = await context.store.quick_read(partial(self._understand, turn, is_request))
                is_for_a_task = isinstance(understood, FormRecord) if understood else is_request
                if about_others := await default_task.about_others_words(context, turn, is_for_a_task=is_for_a_task):
                    response = about_others
                elif understood:
                    response = await self._carry_out(turn, understood)
                    if turn.command.inquiry and turn.command.inquiry.kinds and turn.thread.question_id is None:
                        return response  # It was plainly not meant as the answer to a run's question.
                elif is_request:
                    response = await default_task.request(context, turn)
                else:
                    response = self._with_default_task_hint(turn, await self._dispatch(turn))
            return answers.with_reminder(turn, response, reading.passed_over)
        except UnknownRun as error:
            return Response(note(turn.words("runs.unknown", run=error.run)), refused=refusal_in(error))
        except NotMentioned as error:
            card = not_mentioned(
                turn.words, error.identifiers, is_private=turn.incoming.private, is_control=spec.is_control
            )
            return self._with_default_task_hint(turn, Response(card))

    async def _in_a_takeover(self, turn: Turn, held: held_runs.HeldMessage, *, is_for_bot: bool) -> Response:
        """A question is answered and passed on too. A command that takes effect was meant for the bot alone."""
        answer = Response()
        if held.is_also_for_bot and is_for_bot:
            with suppress(UnknownRun, NotMentioned):
                if understood := await self._context.store.quick_read(partial(self._understand, turn, False)):
                    answer = await self._carry_out(turn, understood)
                elif turn.command.verb != Intent.OTHER:
                    answer = await self._dispatch(turn)
        return answer if answer.acted or answer.form else await passed_on.respond(self._context, turn, held, answer)

    async def _answer(self, turn: Turn, reading: answers.PlainReply) -> Response:
        """Words that merely follow a run's question are not its answer if they are a whole request for another task."""
        context = self._context
        understood = (
            await context.store.quick_read(partial(self._understand, turn, False)) if reading.is_guess else None
        )
        if not (isinstance(understood, FormRecord) and understood.given):
            return await answers.pass_on(context, turn, reading.answers, reading.text)
        return answers.with_reminder(turn, await start.show(context, turn, understood), reading.answers, keep=True)

    def _understand(self, turn: Turn, is_request: bool, tx: Tx) -> Understood | None:
        command = turn.command
        inquiry = command.inquiry or _about_which_run(turn)
        if not inquiry or command.verb in ("runs", "stopall") or uploads_of(turn) or not turn.viewer.roles:
            return None
        return understand(tx, turn, inquiry, is_for_default=is_request)

    async def _carry_out(self, turn: Turn, understood: Understood) -> Response:
        if isinstance(understood, FormRecord):
            return await start.show(self._context, turn, understood)
        if isinstance(understood, Command):
            return await self._dispatch(replace(turn, command=understood))
        return understood if understood.run_id else self._with_default_task_hint(turn, understood)

    async def _dispatch(self, turn: Turn) -> Response:
        command, spec = turn.command, COMMANDS[turn.command.verb]
        if turn.is_only_quoted and not uploads_of(turn):
            return Response(note(turn.words("message.quoted")))
        if command.malformed:
            meant, is_understood = COMMANDS[command.malformed], command.sure and command.verb != Intent.OTHER
            if meant.usage_beats_question or not is_understood:
                return await self._context.store.quick_read(partial(_usage, turn, meant.usage))
        if spec.role and spec.role not in (MEMBER, *turn.viewer.roles):
            return Response(
                note(turn.words(spec.refusal)), refused=RefusalRecord(Grounds.NO_ROLE, spec.verb, spec.role)
            )
        return await spec.handler(self._context, turn)

    def _recipient(self, turn: Turn, tx: Tx) -> tuple[RunRecord | None, bool]:
        """Return the run that this free text is for or, failing that, whether it is for the default task."""
        free_text = self._context.free_text
        if run := free_text.listener(tx, turn):
            return run, False
        return None, free_text.is_request(tx, turn)

    def _with_default_task_hint(self, turn: Turn, response: Response) -> Response:
        """Words that were taken for a question or a control may have been meant for the default task."""
        default, reply, command = self._context.free_text.default, response.reply, turn.command
        is_a_guess = command.specific or (command.plain and not command.sure and COMMANDS[command.verb].is_control)
        is_stray = command.verb == "answer" and command.run is None and response.run_id is None
        if not (default and reply and (is_a_guess or is_stray) and command.verb != Intent.OTHER):
            return response
        body = reply.body + paragraphs(turn.words("message.or_default", task=default.name))
        return replace(response, reply=replace(reply, body=body))

    def _not_admitted(self, turn: Turn) -> Response | None:
        words, incoming, received_at = turn.words, turn.incoming, turn.received_at
        kept_out = _kept_out(turn)
        is_counted = not (is_local(incoming.sender) or turn.viewer.is_guest)  # Guests have limits of their own.
        if is_counted and not self._rate.admit(incoming.sender, received_at):
            silence = Response(refused=kept_out.refused if kept_out else None)
            if (wait := self._rate.wait_to_announce(incoming.sender, received_at)) is None:
                return silence
            too_fast = words("message.too_fast", limit=self._rate.per_minute, duration=words.duration(wait))
            return replace(silence, reply=note(too_fast))
        if kept_out:
            return kept_out
        if isinstance(incoming, Message) and len(incoming.text) > MAX_MESSAGE_CHARACTERS:
            return Response(note(words("message.too_long", limit=f"{MAX_MESSAGE_CHARACTERS:,}")))
        return None


def _kept_out(turn: Turn) -> Response | None:
    """Return the refusal of a sender who is not let in at all."""
    words, incoming = turn.words, turn.incoming
    if not incoming.sender:
        return Response(note(words("person.anonymous")), refused=RefusalRecord(Grounds.ANONYMOUS))
    if incoming.outsider and not turn.viewer.is_guest:
        return Response(note(words("person.outsider")), refused=RefusalRecord(Grounds.OUTSIDER))
    if not (turn.viewer.roles or turn.viewer.is_guest) and COMMANDS[turn.command.verb].role is not None:
        return Response(unlisted(words), refused=RefusalRecord(Grounds.STRANGER))
    return None


def _about_which_run(turn: Turn) -> Inquiry | None:
    """Return the reading of a message such as "approve the newsletter", where only its words say which run is meant."""
    command, incoming = turn.command, turn.incoming
    is_clear = turn.thread.runs or (isinstance(incoming, Message) and incoming.mentions)
    return command.otherwise.inquiry if command.otherwise and command.verb in _LOOSE and not is_clear else None


def _kind(incoming: Message | Press) -> str:
    return incoming.kind if isinstance(incoming, Message) else "typed"


def is_a_question(turn: Turn) -> bool:
    """Whether its answer takes only one quick read of the records."""
    return isinstance(COMMANDS[turn.command.verb].handler, Query) and not (uploads_of(turn) or turn.viewer.is_guest)


def opens_a_dialog(turn: Turn) -> bool:
    return bool(turn.incoming.trigger) and COMMANDS[turn.command.verb].only_opens_a_form(turn)


def is_heard(turn: Turn) -> bool:
    """Whether the bot may take it up. A forum topic does not count, since people talk of anything there."""
    return turn.addressed or (turn.thread.is_reply and _may_be_for_bot(turn))


def _may_be_for_bot(turn: Turn) -> bool:
    """A message that does not address the bot must be a member's, in a run's thread, and not to someone else."""
    incoming, spec = turn.incoming, COMMANDS[turn.command.verb]
    is_for_others = isinstance(incoming, Message) and incoming.for_others and not spec.names_a_person
    return bool(turn.thread.runs and turn.viewer.roles) and not is_for_others


def _usage(turn: Turn, key: str, tx: Tx) -> Response:
    words, nearby = turn.words, turn.thread.runs or here(tx, turn.viewer, 1)
    return Response(note(words("message.not_acted"), words(key, run=run_name(nearby[0].id if nearby else 1))))
