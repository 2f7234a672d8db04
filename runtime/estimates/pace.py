"""The pace of a count that rises towards a total: how it is kept, and how long it says that the rest will take."""

from dataclasses import dataclass
from math import exp, log, sqrt

from handrail.storage.records.timings import Mark, Pace

RECENT_PART = 0.15
"""The recent pace covers between this part of the time so far, and nearly twice as much."""
UNLIKE = 4
"""A first stretch that is this many times quicker or slower than the second was not the counted work."""
SHORTEST_STALL = 30.0
LONGEST_REST = 365 * 86_400


def assume_zero_at(pace: Pace, began_at: float) -> None:
    if began_at < pace.last.at:
        pace.first = pace.recent = Mark(began_at, 0, -1)
        pace.longest_gap, pace.assumes_zero = pace.last.at - began_at, True


def advance(pace: Pace, now: float, done: float, total: float, side_by_side: int) -> None:
    first, last = pace.first, pace.last
    pace.growths += total > pace.total
    pace.total = total
    if done == last.done:
        return
    if pace.assumes_zero and now > last.at:
        pace.assumes_zero = False
        assumed, seen = last.done / (last.at - first.at), (done - last.done) / (now - last.at)
        if not seen / UNLIKE < assumed < seen * UNLIKE:  # it resumed from a checkpoint of its own, or had to set up
            pace.first = pace.recent = pace.next_recent = first = last
            pace.longest_gap = 0
    elif now == first.at and pace.source != "batch":  # it is skipping what was done before
        pace.first = pace.recent = pace.next_recent = pace.last = Mark(now, done, last.moves)
        return
    if now > last.at and last.at - pace.next_recent.at >= RECENT_PART * (last.at - first.at):
        pace.recent, pace.next_recent = pace.next_recent, last
    if side_by_side == 1 and now > last.at:  # items that run side by side end in bursts, however steady they are
        _note_unit_time(pace, (now - last.at) / (done - last.done))
    moves = (done - last.done) / side_by_side if pace.source == "batch" else 1
    pace.last = Mark(now, done, last.moves + moves)
    pace.longest_gap = max(pace.longest_gap, now - last.at)
    pace.moves_in_phase += 1
    pace.left_behind = False
    pace.uneven &= pace.moves_in_phase < 3 or pace.source == "plan"


def _note_unit_time(pace: Pace, seconds: float) -> None:
    if pace.unit_time:
        difference = 2 * abs(seconds - pace.unit_time) / (seconds + pace.unit_time)
        pace.jitter += (difference - pace.jitter) / min(pace.last.moves + 2, 20)
    pace.unit_time = seconds


def note_new_phase(pace: Pace) -> None:
    """Tells a task that counts its different steps from one that counted in a loop, and has now left it."""
    was_a_loop = pace.moves_in_phase >= 3 or pace.last.done >= pace.total
    pace.left_behind |= was_a_loop
    pace.uneven |= not was_a_loop and pace.moves_in_phase > 0
    pace.moves_in_phase = 0


@dataclass(frozen=True)
class Reading:
    pace: Pace
    start: Mark
    """Where the stretch that is measured begins."""
    quiet: float
    """The time since the count last rose."""

    @property
    def seconds(self) -> float:
        return self.pace.last.at - self.start.at

    @property
    def gained(self) -> float:
        return self.pace.last.done - self.start.done

    @property
    def gap(self) -> float:
        """The usual time from one rise of the count to the next."""
        return self.seconds / max(self.pace.last.moves - self.start.moves, 1)

    @property
    def is_finished(self) -> bool:
        return self.pace.last.done >= self.pace.total

    @property
    def is_enough(self) -> bool:
        """Whether enough has been seen to go by. A few items in an instant say nothing about a million."""
        first, last = self.pace.first, self.pace.last
        seconds, moves = last.at - first.at, round(last.moves - first.moves, 6)
        if seconds < 2 or moves < 1:
            return False
        part = (last.done - first.done) / self.pace.total
        is_telling = part >= 0.1 or (moves >= 3 and (part >= 0.01 or seconds >= 30))
        return is_telling and self._rest() < LONGEST_REST

    @property
    def until_stalled(self) -> float:
        """How much longer the count may stand still before it is taken to have stalled."""
        needs = self._rest() if self.is_enough else 0
        return max(SHORTEST_STALL, 3 * self.pace.longest_gap, min(needs / 10, 300)) - self.quiet

    def left(self, timer: float) -> float:
        """Returns the seconds left, or 0 or less if they have passed. `timer` is what is left of a wait under way."""
        rest = self._rest()
        to_next = min(self.gap, rest)
        return rest - to_next + max(to_next - self.quiet, timer)

    @property
    def doubt(self) -> float:
        """The factor by which chance alone may put the estimate out, either way."""
        seen, to_come = self.seconds / self.gap, max(self._rest() / self.gap, 1)
        return exp(min(self.pace.jitter * sqrt(1 / seen + 1 / to_come), 1))

    def _rest(self) -> float:
        return (self.pace.total - self.pace.last.done) * self.seconds / self.gained


def read(pace: Pace, now: float) -> Reading:
    """Measures the whole pace so far, or the recent one if it differs by more than chance would explain."""
    quiet = max(now - pace.last.at, 0)
    whole, recent = Reading(pace, pace.first, quiet), Reading(pace, pace.recent, quiet)
    moves = pace.last.moves - pace.recent.moves
    if not whole.is_enough or moves < 2 or recent.seconds < 2 or pace.uneven:
        return whole
    change = abs(log(recent.gained / recent.seconds) - log(whole.gained / whole.seconds))
    chance = (3.5 * pace.jitter if pace.unit_time else 1.2) / sqrt(moves)
    return recent if change > max(chance, 0.1) and recent.is_enough else whole
