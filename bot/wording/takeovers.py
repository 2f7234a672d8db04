"""A takeover as it goes on: who has the run, and what passes between them and the requester."""

from dataclasses import replace

from handrail.adapters.messages import Button, Card
from handrail.bot.access.people import is_local
from handrail.bot.wording import next_steps, passed_on
from handrail.bot.wording import status as run_status
from handrail.bot.wording.actions import doubt_line, effects_of, landed_line
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.events import event_line
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.stop import what_runs
from handrail.bot.wording.takeover_brief import why_handed_over
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR, is_a_person, operating_roles
from handrail.runtime.status import Status
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord, State, Takeover

NAMED = 5


def asked(words: Words, event: Event) -> Card:
    values = {"run": run_name(event.run_id), "who": words.person(event.actor)}
    return note(words(f"takeover.asked_by_{event.detail['cause']}", **values), clip(event.detail["reason"], 500))


def top_post(words: Words, run: RunRecord, held: Event, status: Status) -> Card:
    """Words the takeover's one post in a shared chat: enough to decide whether to claim it. It is kept up to date."""
    card = claim_card(words, run, held.id)
    why = [why_handed_over(words, Takeover(**held.detail["hold"]), 300)]
    if is_a_person(run.requester):
        why.append(words("takeover_post.started", who=passed_on.requester(words, run)))
    if run.state is State.HELD and run.hold and run.hold.id == held.id:
        why += [run_status.cause(words, status, 150), landed_line(words, status), doubt_line(words, status)]
    # The first release recorded no `delivery`, and posted the package above this card.
    package = words("takeover_post.in_thread") if "delivery" in held.detail["hold"] else ""
    return replace(card, body=(*paragraphs(why), *card.body, *paragraphs(package)))


def claim_card(words: Words, run: RunRecord, takeover_id: int) -> Card:
    """Words the card that says who has the run. In a private chat it follows the package, and is kept up to date."""
    name, takeover = run_name(run.id), run.hold
    title = f"🙋 {name} · {clip(run.goal, 80)}"
    if not takeover or takeover.id != takeover_id:
        return Card(title, paragraphs(words("takeover.over")))
    if takeover.handed_back and run.task == CASE_TASK:
        return Card(title, paragraphs(words("takeover.was_closed", who=words.person(takeover.owner))))
    if takeover.handed_back:
        since = words(f"takeover_post.{run.state}") if run.state.final else ""
        handed_back = words("takeover.was_handed_back", who=words.person(takeover.handed_back_by or takeover.owner))
        return Card(title, paragraphs(words.sentences(handed_back, since)))
    if run.state is not State.HELD:
        ending = "takeover.was_closed" if takeover.owner and run.state is State.CLOSED else "takeover.over"
        return Card(title, paragraphs(words(ending, who=words.person(takeover.owner))))
    reply = passed_on.reply_button(words, run)
    if takeover.owner:
        return Card(title, paragraphs(words("takeover.owned", who=words.person(takeover.owner), run=name)), reply)
    claim = _claim_button(words, run)
    return Card(title, paragraphs(_who_decides(words, run)), claim and claim + reply)


def noted(words: Words, run: RunRecord, event: Event) -> Card:
    values = {"run": run_name(event.run_id), "who": words.person(event.actor), "text": event.detail["text"]}
    return Card(body=paragraphs(words("takeover_post.noted", **values), passed_on.who_reads_notes(words, run)))


def sequel(words: Words, event: Event) -> Card:
    """Says in the takeover's thread how the run went on. Its result is for the requester, and is left out."""
    line = words("notice.steered", run=run_name(event.run_id), event=event_line(words, event, 150))
    return replace(note(line), silent=True)


def for_requester(words: Words, held: Event, news: EventKind, status: Status, *, hears_more: bool) -> Card:
    """Words a takeover for whoever asked. `news` is the package's last event; only the run's own chat `hears_more`."""
    stands, will_say = what_runs(words, held, status, "takeover.has_stopped"), words("takeover.will_say") * hears_more
    lines = [
        words.sentences(
            stands * (status.task != CASE_TASK),
            words(f"takeover.{news}"),
            run_status.place_in_queue(words, status),
            will_say,
        ),
        words("takeover.write_here", run=status.id) * hears_more,
    ]
    return Card(
        run_status.title(status), paragraphs(lines, [] if status.task == CASE_TASK else effects_of(words, status))
    )


def undelivered(words: Words, status: Status, *, has_others: bool) -> Card:
    way = words("takeover.writing_in_private" if has_others else "takeover.reach_them", run=status.id)
    return Card(run_status.title(status), paragraphs(words.sentences(words("takeover.package_undelivered"), way)))


def unclaimed(words: Words, run: RunRecord, event: Event) -> Card:
    name, waited = run_name(run.id), words.duration(event.detail.get("seconds", 0))
    opening = words(f"takeover.{event.kind}", run=name, duration=waited, who=words.person(event.actor))
    in_all = event.detail.get("in_all")
    many, queue = (words("queue.many", count=in_all), (words.command_button("waiting"),)) if in_all else ("", ())
    return note(opening, clip(run.goal, 120), many, buttons=_claim_button(words, run) + queue)


def for_owner(words: Words, run: RunRecord, opening: str, status: Status) -> Card:
    """Words a message to the owner: what has just happened, and then the next thing to decide."""
    if status.state is not State.HELD:
        return note(opening)
    body = paragraphs(opening, next_steps.for_operators(words, status))
    return Card(body=body, buttons=passed_on.reply_button(words, run) + next_steps.operator_buttons(words, status))


def news(words: Words, run: RunRecord, event: Event, *, to_operators: bool | None) -> str:
    """Words an event of a takeover. `to_operators` is None for a former owner, who gets no instructions."""
    detail = event.detail
    values = {"run": run_name(event.run_id), "who": words.person(event.actor), "text": detail.get("text", "")}
    match event.kind:
        case EventKind.CLAIMED:
            how = "claimed" if detail["owner"] == event.actor else "assigned"
            line = words(f"takeover.{how}", owner=words.person(detail["owner"]), **values)
            if to_operators is None:
                return line
            return "\n".join(filter(None, [line, _how_to_write(words, run, detail["owner"], to_operators)]))
        case EventKind.HANDED_BACK if run.task == CASE_TASK:
            return "\n".join(filter(None, [words("case.ended", **values), values["text"]]))
        case EventKind.HANDED_BACK if "undo" in detail:
            return words("undo.by_owner", **values)
        case EventKind.HANDED_BACK:
            terms = words("takeover.sends_all" if detail["send_all"] else "takeover.guarded", **values)
            lines = [words("takeover.handed_back", **values), values["text"], terms]
            if detail["script"]:
                lines = [words("script.handed_back", **values), values["text"]]
            return "\n".join(filter(None, lines))
    return words(f"takeover.{event.kind}", **values)


def _how_to_write(words: Words, run: RunRecord, owner: str, to_operators: bool) -> str:
    values = {"owner": words.person(owner), "requester": words.person(run.requester)}
    are_two_people = run.origin and is_a_person(run.requester) and run.requester != owner
    if to_operators:
        replies = words("takeover.owner_writes", **values) if are_two_people else ""
        replies = words("takeover.guest_gets_replies", run=run_name(run.id)) if run.guest_origin else replies
        notes = words("takeover.how_to_note", run=run_name(run.id)), passed_on.who_reads_notes(words, run)
        return "\n".join(filter(None, [replies, words.sentences(*notes)]))
    key = "takeover.you_write" if words.reader == run.requester else "takeover.write_to_owner"
    return words(key, **values) if are_two_people else ""


def _claim_button(words: Words, run: RunRecord) -> tuple[Button, ...]:
    """Someone who reads this in private, and could not claim the run, is not offered it."""
    may_claim = not words.reader or is_local(words.reader) or any(map(words.reader_holds, operating_roles(run)))
    return (words.command_button("claim", run_name(run.id)),) if may_claim else ()


def _who_decides(words: Words, run: RunRecord) -> list[str]:
    at_this_terminal = [words.reader] if is_local(words.reader) and words.reader_holds(OPERATOR) else []
    if operators := (words.listed.holders_of_any(operating_roles(run)) if words.listed else []) + at_this_terminal:
        return [words("takeover.who_decides", names=words.people(operators[:NAMED], len(operators)))]
    return [words("takeover.no_operators")]
