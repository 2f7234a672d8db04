"""Who has which role, and each change to that."""

from collections.abc import Collection, Sequence
from itertools import product

from handrail.adapters.messages import Card, Incoming
from handrail.adapters.registry import id_of
from handrail.bot import locales
from handrail.bot.access.people import People
from handrail.bot.wording.catalogue import Words, catalogue
from handrail.bot.wording.layout import note, paragraphs, tag_of
from handrail.runtime.roles import MEMBER, OPERATOR
from handrail.storage.tables.access import Change, Kind

NAMED = 10
ROLE_BUTTONS = 5


def unlisted(words: Words) -> Card:
    """Tell a reader who has no role how to get one."""
    refusal = words("person.unlisted", person=words.reader)
    if not words.holders(OPERATOR):
        return note(refusal, words("access.how_to_pair"))
    return note(refusal, buttons=(words.command_button("join"),))


def welcome(words: Words) -> Card:
    body = paragraphs(words("access.paired"), words("access.first_steps"))
    return Card(body=body, buttons=(words.command_button("tasks"),))


def done(words: Words, change: Change, is_new_role: bool = False) -> Card:
    more = {Kind.LINK: "access.count_once", Kind.REVOKE: "access.approvals_void", Kind.CHANNEL: "access.from_now"}
    return note(
        words("access.recorded", change=change_line(words, change)),
        words(more[change.kind]) if change.kind in more else "",
        words("access.new_role", role=change.object) if is_new_role else "",
    )


def granted(words: Words, change: Change) -> Card:
    text = words("access.granted", who=words.person(change.actor, with_id=True), role=change.object)
    return note(text, buttons=(words.command_button("tasks"),))


def request(words: Words, asker: Incoming, roles: Collection[str]) -> Card:
    """Words a stranger's request for access. They choose their own name, so their id is shown first."""
    offered = [MEMBER, *sorted(set(roles) - {MEMBER, OPERATOR})][:ROLE_BUTTONS]
    account = account_in_a_button(asker.sender)
    name = words.listed.directory.name_of(asker.sender) if words.listed else ""
    return note(
        words("access.request", person=asker.sender),
        words("access.calls_themselves", name=name) if name else "",
        words("access.or_grant", person=asker.sender),
        buttons=tuple(
            words.button(words("button.grant", role=role), "grant", account, tag_of(role)) for role in offered
        ),
    )


def account_in_a_button(account: str) -> str:
    return account.lower().replace(":", ".")


def waiting_already(words: Words, role: str, shown: int, has_more: bool) -> Card:
    """Introduces what waits for a role to someone who has just been given it."""
    text = words("waiting_already.first" if has_more else "waiting_already.all", count=shown, role=role)
    return note(text, buttons=(words.command_button("waiting"),) * has_more)


def current_label(label: str) -> str:
    """Returns today's label for a button of a request that once showed a built-in role untranslated."""
    for language, role in product(locales.LANGUAGES, (MEMBER, "reviewer")):
        if label == catalogue(language)["button.grant"].format(role=role):
            return Words(language, 0)("button.grant", role=role)
    return label


def roles(words: Words, people: People, changes: Sequence[Change]) -> Card:
    entries = []
    for role in sorted(people.role_names):
        holders = people.holders_of(role)
        names = words.people(holders[:NAMED], len(holders), with_id=True) if holders else words("access.nobody")
        channel = "".join(words("access.its_channel", chat=id_of(place)) for place in people.channel_of(role))
        entries.append(words("access.role", role=role, names=names) + channel)
    linked = {" = ".join(map(words.account, people.accounts_of(each))) for each in people.holders_of(MEMBER)} - {""}
    latest = [words("status.event", ago=words.ago(change.at), event=change_line(words, change)) for change in changes]
    blocked = people.blocked()
    body = paragraphs(
        entries,
        words("access.linked", names=words("list_break").join(sorted(linked)[:NAMED])) if linked else "",
        words("block.list", names=words.people(blocked[:NAMED], len(blocked), with_id=True)) if blocked else "",
        [words("status.recent"), *latest] if latest else "",
        words("access.how"),
    )
    return Card(words("access.title"), body)


def change_line(words: Words, change: Change) -> str:
    key = "revoke_all" if change.kind is Kind.REVOKE and not change.object else change.kind
    values = {"actor": words.person(change.actor, with_id=True), "person": words.person(change.subject, with_id=True)}
    # Each of the two is a role, an account or a chat.
    subject, other = (words.account(words.role(each)) for each in (change.subject, change.object))
    return words(f"access_change.{key}", subject=subject, object=other, **values)
