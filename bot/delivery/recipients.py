"""How the people who must act are reached: by a mention in a shared chat, or else in private, and each only once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from handrail.adapters.messages import Place
from handrail.bot.access.people import People
from handrail.bot.delivery.audiences import Audiences
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import outbox
from handrail.storage.transaction import Tx

MOST_CALLED = 10
"""Of a larger role, only this many are mentioned at first. Each run picks other people, so that the work is shared."""


@dataclass(frozen=True)
class Recipient:
    """One chat that is to get a copy of a message."""

    place: Place
    mentioned: tuple[str, ...] = ()
    reader: str = ""
    """The one person who reads it, if it is private."""
    is_extra: bool = False
    """It is the private chat of someone who cannot see, or may not see, the chats that the message is meant for."""
    unless_in: str = ""
    """The shared chat in which the reader is mentioned. They need this copy only if they are not in it."""
    is_silent: bool = False
    """Its readers are notified by another message, as on another of their accounts."""


def recipients(
    tx: Tx,
    audiences: Audiences,
    run: RunRecord | None,
    places: Sequence[Place],
    accounts: Sequence[str],
    most: int = MOST_CALLED,
) -> list[Recipient]:
    """Returns one recipient for each place, and then those that it takes to reach the rest of `accounts`."""
    people, found, told = audiences.people, list[Recipient](), set[str]()
    for place in places:
        reader = audiences.reader_of(run, place)
        found.append(Recipient(place, reader=reader, is_silent=people.person_of(reader) in told))
        if reader and not outbox.dead_chat(tx, place.chat):
            told.add(people.person_of(reader))
    untold = [each for each in accounts if audiences.can_write_to(each) and people.person_of(each) not in told]
    shared = {each.place.platform: index for index, each in reversed([*enumerate(found)]) if not each.reader}
    readers = {each.reader for each in found}
    for own in some_of(people, untold, most, run.id if run else 0):
        open_chats = [account for account in own if account not in readers and not outbox.dead_chat(tx, account)]
        account = next((each for each in own if Place(each).platform in shared), "")
        chat = ""
        if account:
            index = shared[Place(account).platform]
            found[index] = replace(found[index], mentioned=(*found[index].mentioned, account))
            chat = "" if outbox.dead_chat(tx, found[index].place.chat) else found[index].place.chat
            open_chats = [each for each in open_chats if each == account or not chat]
        found += [Recipient(Place(each), reader=each, is_extra=True, unless_in=chat) for each in open_chats[:1]]
    return found


def some_of(people: People, accounts: Sequence[str], most: int, turn: int) -> list[list[str]]:
    """Returns the accounts of each of at most that many people. If there are more, each turn picks others."""
    by_person: dict[str, list[str]] = {}
    for account in accounts:
        by_person.setdefault(people.person_of(account), []).append(account)
    found = list(by_person.values())
    start = turn * most % len(found) if len(found) > most else 0
    return (found[start:] + found[:start])[:most]
