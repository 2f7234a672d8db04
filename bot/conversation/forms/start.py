"""The form of a task's inputs, and the start of its run."""

from collections.abc import Mapping
from functools import partial
from string import Formatter
from typing import Any, ClassVar

from handrail.adapters.messages import Card
from handrail.bot.conversation.forms import filling, replies
from handrail.bot.conversation.forms.base import OpenForm
from handrail.bot.conversation.forms.in_order import all_fit, values_in_order
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.target import LISTED, here, scope_of
from handrail.bot.conversation.text import has_a_digit, name_among, split_first_word
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.inquiry import Cue
from handrail.bot.wording import forms as wording
from handrail.bot.wording import inputs
from handrail.bot.wording.forms import FormField
from handrail.bot.wording.layout import as_text, note, tag_of
from handrail.runtime.errors import ControlRefused, InvalidInput, NotAllowed, Problem
from handrail.runtime.ids import run_number
from handrail.runtime.status import summarise
from handrail.runtime.task import Input, Task, default_of
from handrail.runtime.values.codec import Unstorable
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs, search
from handrail.storage.tables.search import Filter
from handrail.storage.transaction import Tx


def request_key(form_id: str) -> str:
    """A form is its own idempotency key, so it starts one run however often it is submitted."""
    return f"form:{form_id}"


def task_named(tasks: Mapping[str, Task], arguments: str) -> str:
    """Return the task that the arguments of `run`, or of a task's button, begin with, or else nothing."""
    typed = split_first_word(arguments)[0]
    return next((name for name in tasks if tag_of(name) == typed), None) or name_among(tasks, typed) or ""


class StartForm(OpenForm):
    verbs: ClassVar[tuple[str, ...]] = ("run",)

    def __init__(self, turn: Turn, record: FormRecord, task: Task, repeated: Mapping[str, Any]) -> None:
        super().__init__(turn, record, [_field(turn, task, item) for item in task.inputs.values()])
        self.task = task
        self._repeated = repeated

    @classmethod
    def load(cls, tx: Tx, context: Context, turn: Turn, record: FormRecord) -> "StartForm | Response":
        words, task = turn.words, turn.tasks.get(record.subject)
        if task is None:
            return Response(note(words("form.ended"), words("start.nothing_started")))
        if not context.people.holds(turn.incoming.sender, task.started_by):
            refusal = words("start.not_allowed", role=task.started_by, task=task.name)
            refused = RefusalRecord(Grounds.NO_ROLE, "run", task.started_by, task.name)
            return Response(note(refusal, words("start.nothing_started")), refused=refused)
        try:  # If the earlier run has been removed, or its inputs no longer fit, they are asked for.
            earlier = record.repeats and runs.find(tx, record.repeats)
            return cls(turn, record, task, task.arguments(runs.data(tx, earlier.id)) if earlier else {})
        except Unstorable:
            return cls(turn, record, task, {})

    @property
    def values(self) -> dict[str, Any]:
        """A deploy may have removed an input since it was given."""
        return {name: value for name, value in {**self._repeated, **self.record.given}.items() if name in self.fields}

    @property
    def title(self) -> str:
        at_fault = {each.name for each in self.problems()}
        known = {
            name: wording.shown(self.words, value, 60) for name, value in self.values.items() if name not in at_fault
        }
        return inputs.outline(self.words, self.task, known)

    @property
    def explanation(self) -> str:
        return self.task.translations.get(self.words.language, self.task).summary or self.title

    @property
    def version(self) -> str:
        """Start carries it, so that a button under an older summary cannot start other values than it shows."""
        return tag_of(as_text(self.record.given))

    def dialog_labels(self) -> tuple[str, str]:
        return wording.label_of(self.words, self.task.name), self.words("button.start")

    def problems(self) -> list[Problem]:
        try:
            self.task.prepare(self.values)
        except InvalidInput as error:
            return error.problems
        return []

    def cancelled(self) -> str:
        return self.words("form.not_started")

    def read_reply(self, *, is_direct: bool) -> str | None:
        """After the form has expired, a default task has the better claim to any words."""
        turn, inquiry = self.turn, self.turn.command.inquiry
        is_another = inquiry and any(filling.is_a_whole_request(task, inquiry) for task in turn.tasks.values())
        is_for_default = self.is_expired and not is_direct and default_of(turn.tasks)
        return None if is_another or is_for_default else super().read_reply(is_direct=is_direct)

    def values_in(self, field: FormField, text: str) -> dict[str, str]:
        """People answer "$40" or "order 1002", or give the next values too. The summary shows what was understood."""
        inquiry, as_typed = self.turn.command.inquiry, {field.name: text}
        is_text = field.shape.kind == "text"
        is_exact = (text.isascii() and len(text.split()) == 1) or replies.is_in_quotes(self.turn)
        if not inquiry or (is_exact if is_text else all_fit(self.task, as_typed)):
            return as_typed
        wanted = list(dict.fromkeys([field.name, *(each.name for each in self.problems())]))
        in_order = values_in_order(self.task, text, wanted)
        for values in (in_order, filling.fill(self.task, inquiry, {}, names_only=is_text, among=wanted)):
            says_no_more = filling.accounts_for(self.task, inquiry, values) and all(map(has_a_digit, values.values()))
            if field.name in values and all_fit(self.task, values) and (says_no_more or not is_text):
                return values
        return as_typed

    async def complete(self, context: Context) -> Response:
        return self.showing(await context.store.read(self._summary), FormState.CONFIRMING)

    async def submit(self, context: Context) -> Response:
        return await start_task(context, self.turn, self.task, self.values, request_key(self.record.id))

    def _summary(self, tx: Tx) -> Card:
        words, task, form_id = self.words, self.task, self.record.id
        prepared = task.prepare(self.values, language=words.language)
        goals = {prepared.goal, *(task.prepare(self.values, language=each).goal for each in task.translations)}
        in_goal = {name for _, name, _, _ in Formatter().parse(task.goal)}
        others = [field for name, field in self.fields.items() if name not in in_goal or prepared.goal.endswith("…")]
        earlier = self._same_request(tx, goals, prepared.data.input_digest)
        repeat, resume = inputs.repeat_warning(words, summarise(tx, earlier)) if earlier else ([], ())
        inquiry = self.turn.command.inquiry if self.record.state is FormState.CONFIRMING else None
        return note(
            words("form.start", goal=prepared.goal),
            *wording.listed(words, others, task.arguments(prepared.data)),
            *repeat,
            words("form.at_once") if inquiry and Cue.LATER in inquiry.cues else "",
            buttons=(
                *resume,
                words.command_button("start", form_id, self.version),
                *[words.command_button("change", form_id)] * bool(self.fields),
                self.cancel_button,
            ),
        )

    def _same_request(self, tx: Tx, goals: set[str], input_digest: str) -> RunRecord | None:
        """Return the latest run here with the same goal or, since a task may retitle its run, the same inputs."""
        viewer, name = self.turn.viewer, self.task.name
        find = partial(search.find, tx, scope_of(viewer), limit=LISTED)
        found = [run for goal in goals for run in find(Filter(words=goal, tasks=[name]))] + here(tx, viewer, LISTED)
        found += runs.with_ids(tx, [self.record.repeats] if self.record.repeats else [])
        latest = sorted({run.id: run for run in found if run.task == name}.values(), key=lambda run: -run.id)
        same = (run for run in latest if run.goal in goals or runs.data(tx, run.id).input_digest == input_digest)
        return next(same, None)


def _field(turn: Turn, task: Task, item: Input) -> FormField:
    schema = item.codec.schema["prefixItems"][0]
    return FormField(
        item.name,
        schema.get("title") or wording.label_of(turn.words, item.name),
        item.codec.shape,
        item.required,
        None if item.required else item.default,
        schema.get("description", ""),
        is_long=item.name == task.free_text,
    )


async def start_task(context: Context, turn: Turn, task: Task, given: Mapping[str, Any], request_id: str) -> Response:
    words, name = turn.words, task.name
    try:
        run = await context.runtime.start(
            name, given, actor=turn.incoming.sender, request_id=request_id, origin=turn.origin
        )
    except InvalidInput as error:
        return Response(inputs.not_started(words, task, inputs.problems(words, error, task)))
    except ControlRefused as error:
        return Response(note(words(f"refusal.{error.code}", **error.values), words("start.nothing_started")))
    except NotAllowed as error:
        return Response(note(words("start.not_allowed", role=error.role, task=name), words("start.nothing_started")))
    return Response(run_id=run_number(run), acted=True, started=True)
