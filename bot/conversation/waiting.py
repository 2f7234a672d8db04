"""What is waiting for the person who asks."""

from handrail.adapters.messages import Card
from handrail.bot.conversation.choosing import LISTED, SEARCHED
from handrail.bot.conversation.turn import Turn
from handrail.bot.wording import status as wording
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.roles import OPERATOR, REQUESTER, is_a_person
from handrail.runtime.status import Summary, summarise
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import message_links, reviews, runs
from handrail.storage.transaction import Tx

MOST_REVIEWS = 200
BUTTONS = 6


def waiting_for_me(tx: Tx, turn: Turn) -> Card:
    words, person, roles = turn.words, turn.incoming.sender, turn.viewer.roles
    candidates = [runs.get(tx, review.run_id) for review in reviews_open_to(tx, turn)]
    candidates += runs.recent(tx, live=True, limit=SEARCHED, requester=person) + runs.put_to(tx, roles, SEARCHED)
    candidates += (
        runs.taken_over(tx, SEARCHED) + runs.recent(tx, live=True, limit=SEARCHED) if OPERATOR in roles else []
    )
    live = {run.id: run for run in candidates if run.state.live}
    live |= {run.id: run for run in runs.closed_in_doubt(tx, SEARCHED)}
    theirs = [(run, summary) for run in live.values() if _awaits(turn, summary := summarise(tx, run))]
    listed = [summary for run, summary in sorted(theirs, key=lambda pair: pair[0].id) if may_be_listed(tx, turn, run)]
    elsewhere = words("runs.waiting_elsewhere", count=len(theirs) - len(listed)) if len(theirs) > len(listed) else ""
    if not listed:
        return note(elsewhere or words("runs.none_waiting"))
    buttons = []
    for run in listed[:BUTTONS]:
        verb = "review" if any(wait.review for wait in run.waiting_for) else "status"
        buttons.append(words.button(f"{words(f'button.{verb}')} {run.id}", verb, run.id))
    more = words("runs.more_waiting", count=len(listed) - LISTED) if len(listed) > LISTED else ""
    body = paragraphs(*wording.listing(words, listed[:LISTED]), [more, elsewhere])
    return Card(words("runs.waiting_title"), body, tuple(buttons))


def reviews_open_to(tx: Tx, turn: Turn) -> list[Review]:
    found = reviews.open_for(tx, [*turn.viewer.roles, REQUESTER], MOST_REVIEWS)
    return [review for review in found if _may_decide(turn, review, runs.get(tx, review.run_id).requester)]


def may_be_listed(tx: Tx, turn: Turn, run: RunRecord) -> bool:
    """In a shared chat, only what began there or has been put to people there."""
    chat = turn.incoming.place.chat
    if turn.incoming.private or (run.origin and run.origin.chat == chat):
        return True
    return run.id in message_links.live_runs_that_asked(tx, chat, MOST_REVIEWS)


def _holds(turn: Turn, role: str, requester: str) -> bool:
    return turn.incoming.sender == requester if role == REQUESTER else role in turn.viewer.roles


def _may_decide(turn: Turn, review: Review, requester: str) -> bool:
    sender, people = turn.incoming.sender, turn.words.listed
    theirs = {sender, *(people.accounts_of(sender) if people else ())}
    return _holds(turn, review.role, requester) and theirs.isdisjoint([*review.barred, *review.approvers])


def _awaits(turn: Turn, run: Summary) -> bool:
    person = turn.incoming.sender
    if run.state is State.HELD:
        return run.owner == person if run.owner else OPERATOR in turn.viewer.roles
    if run.state is State.CLOSED:  # with an action in doubt, which either of them can resolve
        return person == run.requester or OPERATOR in turn.viewer.roles
    if run.state is State.BLOCKED:
        theirs = run.releaser if run.releaser and run.unsettled else run.requester
        return not run.stopping and (person == theirs if is_a_person(theirs) else OPERATOR in turn.viewer.roles)
    return any(
        (wait.review and _may_decide(turn, wait.review, run.requester))
        or (wait.question and _holds(turn, wait.question.by, run.requester))
        for wait in run.waiting_for
    )
