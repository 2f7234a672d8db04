"""Deciding a review from chat. An approval counts only for a version that the message itself points to."""

import re
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Message, Press
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import (
    ends_in_a_question,
    is_set_off,
    parse_control,
    parse_where_it_applies,
    puts_it_off,
)
from handrail.bot.conversation.forms.base import OpenForm, new_form
from handrail.bot.conversation.forms.replies import is_a_command, is_in_quotes
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import RUN, CommandSpec, Context
from handrail.bot.conversation.target import here, may_be_listed, named, nearby
from handrail.bot.conversation.text import (
    fold,
    narrow,
    unquoted,
)
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer, links_of
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import reviews as wording
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.forms import FormField
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.controls.request import Request
from handrail.runtime.controls.reviews import require_open_to
from handrail.runtime.errors import ControlRefused, Problem
from handrail.runtime.ids import run_name
from handrail.runtime.refusals import refusal_in
from handrail.runtime.roles import REQUESTER
from handrail.runtime.values.shapes import Shape
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import message_links, reviews, runs
from handrail.storage.transaction import Tx

LISTED = 6
MOST_OPEN = 200
COMMENT_WITHIN = 900.0
WITHOUT_COMMENT, CANCEL = "now", "cancel"
VERSION = "[0-9a-f]{8}"

_TYPED_VERSION = pattern(
    r"\s*{version}?\s*[#`'\"“]?([0-9a-f０-９ａ-ｆ]{8})(?![0-9a-z])[`'\"”]?[\s:：,，.。]*", re.IGNORECASE
)
_JUST_AGREEING = pattern("{just_agreeing}")
_NO_COMMENT = pattern("([ ?？!.,。…]|{question_particle})*")
_NO_CONDITION = pattern(r"({courtesy}|[\s,.!。👍✅\U0001f3fb-\U0001f3ff])*")
_NEVER_MIND = pattern(r"{never_mind}\W*|.*{by_mistake}.*", re.DOTALL)


def split_version(text: str) -> tuple[str | None, str]:
    """Return the id of a review's version, if the text starts with one, and the rest."""
    match = _TYPED_VERSION.match(text)
    return (narrow(match[1]).lower(), text[match.end() :].strip()) if match else (None, text.strip(" :：,，"))


def _parse_review(line: CommandLine) -> Command | None:
    if not (command := parse_control(line, lambda text: split_version(text)[0])):
        return None
    if command.plain:
        return replace(command, sure=command.sure and not _JUST_AGREEING.fullmatch(line.word))
    # A question mark puts the decision in doubt, unless it belongs to a comment.
    is_doubted = ends_in_a_question(line.rest) and _NO_COMMENT.fullmatch(split_version(command.rest)[1])
    return replace(command, sure=not is_doubted)


def _parse_approval(line: CommandLine) -> Command | None:
    """The handler checks the words that follow, once the review is known."""
    sure = not _JUST_AGREEING.fullmatch(line.word) and "?" not in fold(line.rest)
    return _parse_review(line) or parse_where_it_applies(line, sure=sure)


def _parse_rejection(line: CommandLine) -> Command | None:
    return _parse_review(line) or parse_where_it_applies(line, sure=is_set_off(line))


def _has_a_review(_: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    """A reply to the card of a review that has ended counts too, so that its writer is told."""
    is_a_reply = thread.question_id is not None and reviews.asked_by(tx, thread.question_id)
    return bool(is_a_reply) or any(reviews.open_in(tx, run.id, 1) for run in nearby(tx, viewer, thread))


async def _handle(context: Context, turn: Turn) -> Response:
    command = turn.command
    version, text = (None, "") if command.plain else split_version(command.rest)
    meant = await context.store.quick_read(lambda tx: review_meant(tx, turn, version))
    if isinstance(meant, Response):
        return meant
    review, is_pointed_to = meant
    is_press = isinstance(turn.incoming, Press)
    if is_press and text == CANCEL:
        return _never_mind(turn, review)
    if command.verb == "approve":
        is_clear = is_pointed_to and command.sure and bool(_NO_CONDITION.fullmatch(fold(text)))
        # An id can be read off the status, though the content has not all arrived anywhere.
        shown_at = await context.store.quick_read(lambda tx: message_links.first_shown_at(tx, review.question_id))
        is_clear = is_clear and (is_press or shown_at is not None)
    else:  # A rejection lets nothing through, so naming the run is enough.
        is_clear = command.verb != "review" and command.sure and (is_pointed_to or command.run is not None)
        is_clear = is_clear and not (command.verb == "reject" and puts_it_off(text))
    if not is_clear:
        return await context.store.quick_read(lambda tx: _show(context, tx, turn, review))
    if command.verb != "approve" and not text and (is_press or command.verb == "changes"):
        objection = await context.store.quick_read(lambda tx: objection_to(context, tx, turn, review))
        return objection or await CommentForm(turn, new_form(turn, command.verb, review.id, {}), review).begin(context)
    return await _decide(context, turn, review, command.verb, "" if is_press else unquoted(text))


class CommentForm(OpenForm):
    """Asks for the reason, after Reject or Request changes. A typed reply is taken word for word, and decides."""

    verbs = ("reject", "changes")

    def __init__(self, turn: Turn, record: FormRecord, review: Review) -> None:
        label = turn.words(f"form.comment_{record.verb}")
        comment = FormField("comment", label, Shape(kind="text"), required=record.verb == "changes", is_long=True)
        super().__init__(turn, record, [comment])
        self.review, self.run_id, self.question_id = review, review.run_id, review.question_id

    @classmethod
    def load(cls, tx: Tx, context: Context, turn: Turn, record: FormRecord) -> "CommentForm | Response":
        review = reviews.find(tx, record.subject)
        return cls(turn, record, review) if review else Response(note(turn.words("form.ended")))

    @property
    def title(self) -> str:
        return self.words(f"form.about_{self.record.verb}", run=run_name(self.review.run_id))

    def dialog_labels(self) -> tuple[str, str]:
        label = self.words(f"button.{self.record.verb}")
        return f"{label} {run_name(self.review.run_id)}", label

    def problems(self) -> list[Problem]:
        is_missing = self.fields["comment"].required and not self.values.get("comment")
        return [Problem("missing", "comment")] * is_missing

    def cancelled(self) -> str:
        return self.words("review.never_mind", run=run_name(self.review.run_id))

    async def begin(self, context: Context) -> Response:
        words, verb, review = self.words, self.record.verb, self.review
        skip = [words.button(words("button.no_comment"), verb, review.id, WITHOUT_COMMENT)] * (verb == "reject")
        asking = note(words(f"review.comment_{verb}", run=run_name(review.run_id)), buttons=(*skip, self.cancel_button))
        return await self.open_dialog(context) or self.showing(asking, FormState.ASKING, "comment")

    def read_reply(self, *, is_direct: bool) -> str | None:
        """A reason such as "already refunded" can read as a question, and "stop doing these" as a stop."""
        turn, incoming = self.turn, self.turn.incoming
        assert isinstance(incoming, Message), "only a typed message is read as a reply"
        if not (incoming.own_words.strip() and (is_direct or 0 <= turn.received_at - self.record.at < COMMENT_WITHIN)):
            return None
        if is_in_quotes(turn):
            return "fill"
        if _NEVER_MIND.fullmatch(fold(incoming.text)) or (turn.command.verb == "approve" and not turn.command.sure):
            return "discard"
        command = turn.command.otherwise or turn.command
        is_clear = not command.plain or (command.sure and command.verb != Intent.OTHER)
        if (is_clear and is_a_command(command)) or (command.verb == Intent.STOP and not is_direct):
            return None
        return "discard" if turn.command.verb == "approve" else "fill"

    async def take_reply(self, context: Context) -> Response:
        assert isinstance(self.turn.incoming, Message), "only a typed message is read as a reply"
        if self.record.verb == "reject" and puts_it_off(self.turn.incoming.text):
            return Response(_how_to_refuse(self.turn, "reject", self.review), self.run_id)
        self.give({"comment": unquoted(self.turn.incoming.text)})
        return await self.submit(context)

    async def submit(self, context: Context) -> Response:
        response = await _decide(context, self.turn, self.review, self.record.verb, self.values.get("comment") or "")
        return replace(response, closes_form=self.record.id)


async def _decide(context: Context, turn: Turn, review: Review, verb: str, comment: str) -> Response:
    run, incoming = run_name(review.run_id), turn.incoming
    try:
        if verb == "approve":
            await context.runtime.approve(run, review.id, actor=incoming.sender, request_id=incoming.id)
        else:
            refuse = context.runtime.reject if verb == "reject" else context.runtime.request_changes
            await refuse(run, comment, version=review.id, actor=incoming.sender, request_id=incoming.id)
    except ControlRefused as error:
        refused = await context.store.quick_read(partial(refusal_of, turn, review.id, error))
        return replace(refused, closes_form=_form_about(turn, review))
    origin = (await context.store.quick_read(partial(runs.get, run_id=review.run_id))).origin
    sees_notice = origin and origin.chat in turn.viewer.chats
    recorded = note(turn.words(f"review.recorded_{verb}", run=run, id=review.id))
    return Response(None if sees_notice else recorded, review.run_id, acted=True, closes_form=_form_about(turn, review))


def review_meant(tx: Tx, turn: Turn, version: str | None) -> tuple[Review, bool] | Response:
    """Return the review and whether the message points to that very version, or else what to say."""
    words, number, incoming = turn.words, turn.command.run, turn.incoming
    if version:
        review = reviews.find(tx, version)
        if isinstance(incoming, Press) and (review is None or _is_on_another_card(tx, turn, review)):
            return Response(note(words("message.stale_button")))
        if review is None or number not in (None, review.run_id):
            return Response(note(words("review.no_such_version", id=version)))
        return review, True
    replied = reviews.asked_by(tx, turn.thread.question_id) if turn.thread.question_id else None
    if replied and number in (None, replied.run_id):
        return replied, True
    meant = turn.thread.runs if number is None else [named(tx, turn.viewer, number)]
    theirs = [] if meant else _open_to(tx, turn)
    # If none is theirs to decide, take any that is here, so that they learn why it is not theirs.
    found = [review for review in theirs if may_be_listed(tx, turn.viewer, runs.get(tx, review.run_id))] or [
        review for run in meant or here(tx, turn.viewer, LISTED) for review in reviews.open_in(tx, run.id, LISTED)
    ]
    if len(found) == 1:
        return found[0], False
    return Response(_which(tx, turn, found) if found else note(words("review.none_open")))


def _open_to(tx: Tx, turn: Turn) -> list[Review]:
    """Return the open reviews that the sender may decide."""
    sender, people = turn.incoming.sender, turn.words.listed
    theirs = {sender, *(people.accounts_of(sender) if people else ())}
    return [
        review
        for review in reviews.open_for(tx, [*turn.viewer.roles, REQUESTER], MOST_OPEN)
        if theirs.isdisjoint([*review.barred, *review.approvers])
        and (not turn.viewer.roles.isdisjoint(review.roles) or runs.get(tx, review.run_id).requester == sender)
    ]


def objection_to(context: Context, tx: Tx, turn: Turn, review: Review) -> Response | None:
    request = Request(tx, runs.get(tx, review.run_id), turn.incoming.sender, context.people, context.clock.now())
    try:
        require_open_to(review, request)
    except ControlRefused as error:
        return replace(refusal_of(turn, review.id, error, tx), refused=refusal_in(error, turn.command.verb))
    return None


def _show(context: Context, tx: Tx, turn: Turn, review: Review) -> Response:
    verb = turn.command.verb
    is_only_looking = verb == "review" and turn.viewer.may_see(tx, runs.get(tx, review.run_id))
    objection = (
        None if is_only_looking and review.state is ReviewState.OPEN else objection_to(context, tx, turn, review)
    )
    if objection:
        return objection if turn.addressed or turn.command.sure else Response()  # It was talk among others.
    if verb in ("reject", "changes") and not turn.command.plain:
        return Response(_how_to_refuse(turn, verb, review), review.run_id)
    return with_card(tx, turn, review, "" if is_only_looking else turn.words("review.not_yet"))


def _never_mind(turn: Turn, review: Review) -> Response:
    """The first release's Cancel buttons name the review, and not the form."""
    reply = note(turn.words("review.never_mind", run=run_name(review.run_id)))
    return Response(reply, closes_form=_form_about(turn, review))


def _form_about(turn: Turn, review: Review) -> str:
    return turn.form.id if turn.form and turn.form.subject == review.id else ""


def _how_to_refuse(turn: Turn, verb: str, review: Review) -> Card:
    return note(turn.words(f"review.how_to_{verb}", run=run_name(review.run_id), id=review.id))


def _is_on_another_card(tx: Tx, turn: Turn, review: Review) -> bool:
    """A modified client can attach any data to any message. One whose posting a crash hid has no link yet."""
    linked = links_of(tx, turn.viewer, turn.incoming.ref)
    return bool(linked) and not any(
        link.run_id == review.run_id and link.question_id in (None, review.question_id) for link in linked
    )


def _which(tx: Tx, turn: Turn, found: list[Review]) -> Card:
    words, shown = turn.words, found[:LISTED]
    lines = [
        f"{run_name(item.run_id)} · {clip(runs.get(tx, item.run_id).goal, 60)} ({clip(item.name, 40)})"
        for item in shown
    ]
    label = words("button.review")
    buttons = (words.button(f"{label} {run_name(item.run_id)} {item.name}", "review", item.id) for item in shown)
    more = words("runs.more") if len(found) > LISTED else ""
    return Card(body=paragraphs(words("review.which"), lines, more), buttons=tuple(buttons))


def with_card(tx: Tx, turn: Turn, review: Review, preface: str) -> Response:
    words = replace(turn.words, has_buttons=isinstance(turn.incoming, Press))  # Whoever types is shown what to type.
    *content, last = wording.cards(tx, words, runs.get(tx, review.run_id), review)
    ahead = (note(preface), *content) if preface else tuple(content)
    return Response(last, review.run_id, ahead=ahead, question_id=review.question_id)


def refusal_of(turn: Turn, version: str, error: ControlRefused, tx: Tx) -> Response:
    words, review = turn.words, reviews.get(tx, version)
    run = runs.get(tx, review.run_id)
    if error.code != "review_ended":
        asked = wording.asked_of(words, review.roles, run.requester, review.barred)
        values = {
            "role": asked,
            "state": words(f"state.{run.state}"),
        }
        buttons = (words.command_button("close", run_name(run.id)),) * (error.code == "own_request")
        return Response(note(words(f"refusal.{error.code}", **error.values | values), buttons=buttons), run.id)
    review = review.model_copy(update={"state": ReviewState(error.values["status"])})
    text = words("refusal.review_ended", outcome=wording.outcome(words, review), version=version)
    current = _successor(tx, run, review)
    if current and turn.viewer.may_see(tx, runs.get(tx, current.run_id)):
        return with_card(tx, turn, current, "\n".join([text, words("review.current")]))
    return Response(note(text), run.id)


def _successor(tx: Tx, run: RunRecord, review: Review) -> Review | None:
    """Return the version that is open under the same name, here or in the fork that the run carries on as."""
    carrier: RunRecord | None = run
    while carrier:
        latest = reviews.last_named(tx, carrier.id, review.name)
        if latest and latest.id != review.id and latest.state is ReviewState.OPEN:
            return latest
        carrier = runs.latest_fork(tx, carrier.id)
    return None


def _asks_for_a_comment(turn: Turn) -> bool:
    return isinstance(turn.incoming, Press) and not split_version(turn.command.rest)[1]


# Even a guess that does not address the bot gets a reply, since its writer may take the decision as made.
_decision = partial(CommandSpec, handler=_handle, applies=_has_a_review, is_for_bot=lambda _: True)
_rejection = partial(_decision, parse=_parse_rejection, quotations="kept", only_opens_a_form=_asks_for_a_comment)
COMMANDS = (
    _decision("review", parse=_parse_review, button=f"{RUN}|{VERSION}"),
    _decision("approve", parse=_parse_approval, button=VERSION),
    _rejection("reject", button=f"{VERSION}( {WITHOUT_COMMENT}| {CANCEL})?"),
    _rejection("changes", button=f"{VERSION}( {CANCEL})?"),
)
