"""How much one person may send, and how often someone with no role is refused in a shared chat."""

from collections import OrderedDict

from handrail.adapters.messages import Card, Incoming, Press
from handrail.bot.access.rates import MessageRate

MAX_MESSAGE_CHARACTERS = 4000
MAX_REFERENCED_CHARACTERS = 40_000
"""For all that a message replies to or links to. The longest message that any platform carries fits."""
CODES_A_MINUTE = 3
REFUSED_ONCE_IN = 3600.0
REFUSALS_A_MINUTE = 3
"""In one shared chat, for all strangers together."""
MOST_REMEMBERED = 100_000


class RepliesToStrangers:
    """Keeps strangers from using up a shared chat's posts, of which a platform allows few."""

    def __init__(self) -> None:
        self._given: OrderedDict[tuple[str, str, object], tuple[float, str]] = OrderedDict()
        self._by_chat = MessageRate(REFUSALS_A_MINUTE)

    def may_refuse(self, incoming: Incoming, at: float) -> bool:
        """A press has a refusal of its own, since a button that does nothing looks broken."""
        key = (incoming.place.chat, incoming.sender, isinstance(incoming, Press))
        if self._was_given(key, incoming, at):
            return False
        return self._remember(key, incoming, at) if self._by_chat.admit(incoming.place.chat, at) else False

    def may_reply(self, incoming: Incoming, reply: Card, at: float) -> bool:
        """A command that is open to strangers, such as `pair`, gets each of its replies once."""
        key = (incoming.place.chat, incoming.sender, reply)
        return not self._was_given(key, incoming, at) and self._remember(key, incoming, at)

    def _was_given(self, key: tuple[str, str, object], incoming: Incoming, at: float) -> bool:
        """A message is handled again if its reply could not be stored, so its own earlier turn does not count."""
        then, message = self._given.get(key, (at, incoming.id))
        return message != incoming.id and abs(at - then) < REFUSED_ONCE_IN

    def _remember(self, key: tuple[str, str, object], incoming: Incoming, at: float) -> bool:
        self._given[key] = (at, incoming.id)
        self._given.move_to_end(key)
        while len(self._given) > MOST_REMEMBERED or next(iter(self._given.values()))[0] <= at - REFUSED_ONCE_IN:
            self._given.popitem(last=False)
        return True
