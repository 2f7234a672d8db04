"""`assign all`, which hands an operator's runs to another."""

from handrail.adapters.messages import Card
from handrail.bot.conversation.assignees import assignee
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import sent_by
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import CommandSpec, Context
from handrail.bot.conversation.target import LISTED
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording.layout import note
from handrail.runtime.errors import ControlRefused, NotAllowed
from handrail.runtime.roles import MEMBER, OPERATOR

_ASSIGN_ALL = pattern(
    r"(?:{before_whose_runs}(?P<whose>.+?){after_whose_runs})?\s*{assign_all}\s*"
    r"(?:{from_a_person}\s*(?P<former>.+?)(?:\s+|(?![a-z]))(?={to_a_person}))?(?:{to_a_person})?\s*(?P<owner>.*)"
)
_TO_SOMEONE = pattern(r"(?<![a-z]){to_a_person}\s*\S")


def _parse(line: CommandLine) -> Command | None:
    """With other words before the person, as in "assign all open tickets to me", it is about something else."""
    match = _ASSIGN_ALL.fullmatch(line.whole)
    is_meant = match and not _TO_SOMEONE.search(match["owner"])
    return Command("assignall", rest=line.whole, language=line.language) if is_meant else None


async def _assign_all(context: Context, turn: Turn) -> Response:
    words, people, sender = turn.words, context.people, turn.incoming.sender
    match = _ASSIGN_ALL.fullmatch(turn.command.rest)
    assert match, "it was parsed by this pattern"
    typed_former, typed_owner = (match["whose"] or match["former"] or "").strip(), match["owner"]
    if not typed_owner:
        return Response(note(words("shift.usage")))
    former: str | Card = sender
    if typed_former:  # They may no longer be an operator.
        former = assignee(people, turn, typed_former, [MEMBER], "shift.from_one_to", other=typed_owner)
    if isinstance(former, Card):
        return Response(former)
    command = "shift.from_to_one" if typed_former else "shift.to"
    if isinstance(owner := assignee(people, turn, typed_owner, [OPERATOR], command, other=former), Card):
        return Response(owner)
    try:
        given = await context.runtime.assign_all(owner, former=former, **sent_by(turn))
    except NotAllowed:
        return Response(note(words("shift.operators_only")))
    except ControlRefused as error:
        key = "shift.not_an_operator" if error.code == "not_an_operator" else "shift.to_oneself"
        return Response(note(words(key, who=words.person(owner))))
    if not given:
        return Response(
            note(words("shift.none" if former == sender else "shift.none_of_theirs", who=words.person(former)))
        )
    names = words.names(given[:LISTED], len(given))
    return Response(note(words("shift.done", count=len(given), owner=words.person(owner), names=names)))


COMMANDS = (CommandSpec("assignall", _assign_all, parse_sentence=_parse, names_a_person=True),)
