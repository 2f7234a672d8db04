"""What readers and operators are told when a platform refuses a post."""

from collections.abc import Sequence
from dataclasses import replace

from handrail.adapters.messages import Button, Card
from handrail.adapters.registry import normalise_id
from handrail.bot import locales
from handrail.bot.wording.catalogue import Words, catalogue, clip
from handrail.bot.wording.layout import note, paragraphs, tag_of
from handrail.runtime.ids import run_name
from handrail.storage.records.chats import FailedPosts, Obstacle

_NAMED = 5
_OF_A_FORM = ("pick", "start", "change", "field", "send", "discard")
_OF_A_FILE = (Obstacle.NO_FILES, Obstacle.FILE, Obstacle.FILE_SIZE)


def stand_in(words: Words, failed: FailedPosts, file: str, copied_to: Sequence[str]) -> Card:
    """Says, where a message or a file should have been, why it is not there and where to get it."""
    what = words("failed_post.file" if file else "failed_post.message", file=clip(file, 80), why=_why(words, failed))
    lines = [what, _in_private(words, copied_to)]
    if not failed.run_id:
        return note(*lines)
    run = run_name(failed.run_id)
    if link := words.link_to(run):
        return Card(body=paragraphs([*lines, words("failed_post.on_its_page")]) + link)
    return note(*lines, words("failed_post.ask_an_operator" if file else "failed_post.in_history", run=run))


def stand_in_for_guest(words: Words, file: str) -> Card:
    return note(words("failed_post.file_for_guest" if file else "failed_post.message_for_guest", file=clip(file, 80)))


def why_in_private(words: Words, chat: str, *, is_unreachable: bool, is_a_reply: bool) -> str:
    if not is_unreachable:
        return words("failed_post.instead_for_once", chat=chat)
    return words.sentences(words("failed_post.instead", chat=chat), words("failed_post.let_me_in") * is_a_reply)


def alert(
    words: Words, failed: FailedPosts, chat: str, reader: str, copied_to: Sequence[str], *, is_last: bool
) -> Card:
    """`chat` is what to call it, unless it is the private chat of a `reader`. None of the post is shown."""
    obstacle = failed.obstacle
    chat = words("failure_alert.private_chat", who=words.account(reader)) if reader else chat
    title = "file" if obstacle in _OF_A_FILE else "edit" if obstacle is Obstacle.EDIT else "title"
    about = words("failure_alert.about", run=run_name(failed.run_id)) if failed.run_id else ""
    fix = words(f"obstacle_fix.{obstacle}")
    if obstacle in (Obstacle.GONE, Obstacle.READ_ONLY):
        rest = [words.sentences(fix, words("failure_alert.held" if reader else "failure_alert.held_and_copied"))]
    elif obstacle is Obstacle.FAILING:
        rest = [fix]
    else:
        otherwise = words("failure_alert.corrected" if obstacle is Obstacle.EDIT else "failure_alert.lost")
        rest = [_in_private(words, copied_to) or otherwise, fix]
    heading = words.sentences(words(f"failure_alert.{title}", chat=chat), about)
    return note(
        heading, _why(words, failed), *rest, words("failure_alert.too_many" if is_last else "failure_alert.once")
    )


def summary(words: Words, failed: FailedPosts) -> str:
    counted = words("failure_alert.counted", chat=failed.chat, count=failed.count, ago=words.ago(failed.last_at))
    return words.sentences(counted, _why(words, failed), words(f"obstacle_fix.{failed.obstacle}"))


def with_buttons_in_words(words: Words, card: Card) -> Card:
    typed = [line for button in card.buttons if (line := _in_words(words, button))]
    lines = [words("failed_post.without_buttons"), *typed] if typed else []
    return replace(card, body=card.body + paragraphs(lines), buttons=())


def _in_words(words: Words, button: Button) -> str:
    """Gives the command that the button would send, if one can be typed. A form is answered by a button's label."""
    _, verb, *arguments = button.data.split()
    if verb == "choose":
        verb, arguments = "answer", [arguments[0], button.label]
    elif verb == "grant" and words.listed:
        roles = [role for role in words.listed.role_names if tag_of(role) == arguments[1]]
        arguments = [normalise_id(arguments[0].replace(".", ":", 1)), *roles]
    elif verb == "resolve":  # It names an attempt, which cannot be typed.
        arguments = [each.partition("@")[0] for each in arguments]
    elif verb != "budget":
        arguments = arguments[:1]
    synonyms = locales.load(words.language, "commands")["words"].get(verb, "")
    if not (word := catalogue(words.language).get(f"command.{verb}") or synonyms.partition(" ")[0]):
        return words("failed_post.choice", label=button.label) if verb in _OF_A_FORM else ""
    return words("next.typed", label=button.label, command=" ".join([word, *arguments]))


def _why(words: Words, failed: FailedPosts) -> str:
    return words(f"obstacle.{failed.obstacle}", code=failed.code)


def _in_private(words: Words, people: Sequence[str]) -> str:
    return words("failed_post.in_private", who=words.people(people[:_NAMED], len(people))) if people else ""
