"""Where a run's messages go, and in which language."""

from typing import Any

from handrail.adapters.messages import Place
from handrail.bot.access.people import People, is_local
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import OPERATOR, REQUESTER
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import Origin, RunRecord


class Audiences:
    def __init__(self, people: People, language: str, public_url: str, zone: str = "UTC") -> None:
        self.people = people
        self.public_url = public_url
        self.zone = zone
        self._language = language

    @property
    def has_operators_channel(self) -> bool:
        return OPERATOR in self.people.channels

    def of_run(self, run: RunRecord) -> list[Place]:
        return [Place(run.origin.chat, run.origin.thread)] if run.origin else []

    def of_run_and(self, run: RunRecord, origin: dict[str, Any] | None) -> list[Place]:
        """Returns the run's chat, and also the chat that a request came from if that is another."""
        return distinct(self.of_run(run) + ([Place(origin["chat"], origin["thread"])] if origin else []))

    def of_question(self, run: RunRecord, role: str) -> list[Place]:
        """Returns the role's channel, or else the run's chat if it is shared, or else each holder's private chat."""
        own_chat = self.of_run(run)
        if role != REQUESTER and role in self.people.channels:
            channel = self.people.channels[role]
            return [place for place in own_chat if place.chat == channel] or [Place(channel)]
        if role == REQUESTER or (run.origin and not run.origin.private):
            return own_chat
        others = [Place(person) for person in self.people.holders_of(role) if person != run.requester]
        return others + own_chat if not others or self.people.holds(run.requester, role) else others

    def of_review(self, run: RunRecord, review: Review) -> list[Place]:
        """Does as `of_question`, but leaves out the private chat of a barred requester if there is any other."""
        places = self.of_question(run, review.role)
        is_barred = run.requester in review.barred and not is_local(run.requester)
        if is_barred and run.origin and run.origin.private:
            return [place for place in places if place.chat != run.origin.chat] or places
        return places

    def of_operators(self, run: RunRecord) -> list[Place]:
        """Returns the operators' channel, or else the run's chat and, if that is private, each operator's own."""
        return distinct(self.of_question(run, OPERATOR) + ([] if self.has_operators_channel else self.of_run(run)))

    def read_by_operators(self, run: RunRecord) -> list[Place]:
        """Does as `of_operators`, but leaves out the private chat of a requester who is no operator."""
        places, origin = self.of_operators(run), run.origin
        if origin and origin.private and not self.people.holds(run.requester, OPERATOR):
            return [place for place in places if place.chat != origin.chat]
        return places

    def of_operators_in_private(self) -> list[Place]:
        return [Place(person) for person in self.people.holders_of(OPERATOR)]

    def of_owner(self, run: RunRecord) -> list[Place]:
        """Returns the chat in which the run was claimed or, until it is, wherever its package went."""
        takeover = run.hold
        if takeover and takeover.owner_origin:
            return [Place(takeover.owner_origin.chat, takeover.owner_origin.thread)]
        is_undelivered = takeover and takeover.delivery == "failed"
        places = self.of_operators_in_private() if is_undelivered else self.of_question(run, OPERATOR)
        return [place for place in places if takeover and place.chat == takeover.owner] or places

    def words(self, run: RunRecord, place: Place, now: float, also: Origin | None = None) -> Words:
        """Returns the `Words` for this chat's language and reader. `also` is the chat that a request came from."""
        origin = run.origin if run.origin and run.origin.chat == place.chat else None
        reader = run.requester if origin and origin.private else ""
        for other in (also, run.hold and run.hold.owner_origin):
            origin = origin or (other if other and other.chat == place.chat else None)
        language = (origin and origin.language) or self._language
        own_zone = self.people.directory.zone_of(reader or place.chat)  # A person's id stands for their private chat.
        return Words(language, now, reader, self.people, self.public_url, self.zone, own_zone=own_zone)


def distinct(places: list[Place]) -> list[Place]:
    """Keeps only the first place in each chat."""
    return list({place.chat: place for place in reversed(places)}.values())[::-1]
