"""Where a run's messages go, and in which language."""

from collections.abc import Mapping

from handrail.adapters.messages import Place
from handrail.bot.people import People
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import REQUESTER
from handrail.storage.records import RunRecord


class Audiences:
    def __init__(self, people: People, channels: Mapping[str, str], language: str) -> None:
        self._people = people
        self._channels = channels
        self._language = language

    def of_run(self, run: RunRecord) -> list[Place]:
        return [Place(run.origin.chat, run.origin.thread)] if run.origin else []

    def of_question(self, run: RunRecord, role: str) -> list[Place]:
        """A role's channel; otherwise the run's chat if it is shared; else each holder in private."""
        own_chat = self.of_run(run)
        if role != REQUESTER and role in self._channels:
            return [place for place in own_chat if place.chat == self._channels[role]] or [Place(self._channels[role])]
        if role == REQUESTER or (run.origin and not run.origin.private):
            return own_chat
        others = [Place(person) for person in self._people.holders_of(role) if person != run.requester]
        return others + own_chat if not others or self._people.holds(run.requester, role) else others

    def words(self, run: RunRecord, place: Place, now: float) -> Words:
        origin = run.origin if run.origin and run.origin.chat == place.chat else None
        reader = run.requester if origin and origin.private else ""
        return Words((origin and origin.language) or self._language, now, reader)
