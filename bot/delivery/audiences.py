"""Where a run's messages go, and in which language."""

from collections.abc import Collection
from typing import Any

from handrail.adapters.messages import TERMINAL, Place
from handrail.bot.access.people import People, is_local, player_of
from handrail.bot.delivery.chat_names import ChatNames
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import OPERATOR, REQUESTER, is_a_person, operates, operating_roles
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import Origin, RunRecord


class Audiences:
    def __init__(
        self,
        people: People,
        language: str,
        public_url: str,
        zone: str = "UTC",
        platforms: Collection[str] = (),
        *,
        posts_repeats: bool = False,
    ) -> None:
        """`platforms` are those that this installation posts to. For `posts_repeats`, see `Service`."""
        self.posts_repeats = posts_repeats
        self.people = people
        self.chat_names = ChatNames(people)
        self.public_url = public_url
        self.zone = zone
        self.language = language
        self._platforms = platforms

    @property
    def has_operators_channel(self) -> bool:
        return OPERATOR in self.people.channels

    def is_spared_repeats(self, chat: str) -> bool:
        """Whether a post that only repeats a card beside it is left out. A terminal cannot edit what it has printed."""
        return not self.posts_repeats and Place(chat).platform != TERMINAL

    def can_write_to(self, account: str) -> bool:
        """A token, a schedule and whoever is at a terminal cannot be notified, nor anyone on a platform not set up."""
        return is_a_person(account) and not is_local(account) and Place(account).platform in self._platforms

    def reader_of(self, run: RunRecord | None, place: Place) -> str:
        """Returns the one person who reads this chat, or nothing if it is shared."""
        origins = [(run.origin, run.requester)] if run else []
        origins += [(run.hold.owner_origin, run.hold.owner)] if run and run.hold else []
        for origin, person in origins:
            if origin and origin.chat == place.chat and origin.private:
                return person
        return place.chat if self.people.given_to(place.chat) or is_local(place.chat) else ""

    def of_run(self, run: RunRecord) -> list[Place]:
        return [Place(run.origin.chat, run.origin.thread)] if run.origin else []

    def of_run_and(self, run: RunRecord, *origins: dict[str, Any] | None) -> list[Place]:
        """Returns the run's chat, and also any other chat that a request came from."""
        asked_in = [self.people.present_place(Place(each["chat"], each["thread"])) for each in origins if each]
        return distinct(self.of_run(run) + asked_in)

    def of_question(self, run: RunRecord, role: str) -> list[Place]:
        """Returns the role's channel, or else the run's chat if it is shared, or else each holder's private chat."""
        own_chat = self.of_run(run)
        for channel in self.people.channel_of(role) if role != REQUESTER else ():
            return [place for place in own_chat if place.chat == channel.chat and not channel.thread] or [channel]
        if role == REQUESTER or (run.origin and not run.origin.private):
            return own_chat
        if terminal := terminal_playing_guest_of(run):
            return [Place(terminal)]
        others = [Place(person) for person in self.people.holders_of(role) if person != run.requester]
        return others + own_chat if not others or self.people.holds(run.requester, role) else others

    def of_review(self, run: RunRecord, review: Review, *roles: str) -> list[Place]:
        """Does as `of_question`, but leaves out the private chats of those who are barred if there is any other.

        By default it is for all the roles that may decide the review now.
        """
        places = distinct([place for role in roles or review.roles for place in self.of_question(run, role)])
        barred = {self.people.person_of(account) for account in review.barred if not is_local(account)}
        return [place for place in places if self.people.person_of(self.reader_of(run, place)) not in barred] or places

    def of_operators(self, run: RunRecord) -> list[Place]:
        """Returns the operators' channel, or else the run's chat and, if that is private, each operator's own."""
        return self.people.channel_of(OPERATOR) or distinct(self.of_question(run, OPERATOR) + self.of_run(run))

    def of_takeover(self, run: RunRecord) -> list[Place]:
        """Returns the shared chat in which the takeover has its thread, if it has one."""
        if not run.hold or run.hold.delivery == "failed":
            return []
        return [place for place in self.of_operators(run) if not self.reader_of(run, place)]

    def read_by_operators(self, run: RunRecord) -> list[Place]:
        """Does as `of_operators`, but leaves out the private chat of a requester who is no operator."""
        places, origin = self.of_operators(run), run.origin
        if origin and origin.private and not self.people.holds(run.requester, OPERATOR):
            return [place for place in places if place.chat != origin.chat]
        return places

    def of_operators_in_private(self) -> list[Place]:
        return [Place(person) for person in self.people.holders_of(OPERATOR)]

    def owner_of(self, run: RunRecord) -> str:
        """Returns whoever claimed the run, unless they are no longer an operator and so may not hear of it."""
        return run.hold.owner if run.hold and operates(self.people, run.hold.owner, run) else ""

    def of_owner(self, run: RunRecord) -> list[Place]:
        """Returns the chat in which the run was claimed or, until it is, wherever its package went."""
        takeover, threads = run.hold, self.of_takeover(run)
        if takeover and (origin := takeover.owner_origin) and (self.owner_of(run) or not origin.private):
            return [place for place in threads if place.chat == origin.chat] or [Place(origin.chat, origin.thread)]
        is_undelivered = takeover and takeover.delivery == "failed"
        places = self.of_operators_in_private() if is_undelivered else threads or self.of_question(run, OPERATOR)
        if (owner := self.owner_of(run)) and not self.people.holds(owner, OPERATOR):  # It has escalated to them.
            return self.people.channel_of(operating_roles(run)[-1]) or [Place(owner)]
        return [place for place in places if place.chat == owner] or places

    def words(self, run: RunRecord, place: Place, now: float, also: Origin | None = None) -> Words:
        """Returns the `Words` for this chat's language and reader. `also` is the chat that a request came from."""
        origin = run.origin if run.origin and run.origin.chat == place.chat else None
        reader = run.requester if origin and origin.private else ""
        reader = place.chat if place.chat == terminal_playing_guest_of(run) else reader
        for other in (also, run.hold and run.hold.owner_origin):
            origin = origin or (other if other and other.chat == place.chat else None)
        language = (origin and origin.language) or self.language
        own_zone = self.people.directory.zone_of(reader or place.chat)  # A person's id stands for their private chat.
        return Words(language, now, reader, self.people, self.public_url, self.zone, own_zone=own_zone)

    def words_for_guest(self, run: RunRecord, now: float) -> Words:
        """These know nobody's name or role, nor the console's address."""
        language = (run.guest_origin and run.guest_origin.language) or self.language
        return Words(language, now, run.requester, zone=self.zone)

    def words_without_a_run(self, language: str, now: float) -> Words:
        return Words(language, now, "", self.people, self.public_url, self.zone)


def terminal_playing_guest_of(run: RunRecord) -> str:
    """Whoever plays a guest at a terminal plays the staff too, in the terminal's own chat."""
    return player_of(run.requester) if run.guest_origin and is_local(run.requester) else ""


def distinct(places: list[Place]) -> list[Place]:
    """Keeps only the first place in each chat."""
    return list({place.chat: place for place in reversed(places)}.values())[::-1]


def besides(places: list[Place], excluded: list[Place]) -> list[Place]:
    """Leaves out the places that are in any of those chats."""
    return [place for place in places if all(place.chat != other.chat for other in excluded)]
