"""Schedules, with each time labelled in its schedule's own zone."""

from collections.abc import Sequence

from handrail.adapters.messages import Button, Card
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import note, paragraphs, tag_of
from handrail.bot.wording.times import date_and_time
from handrail.bot.wording.undo import recorded_state
from handrail.runtime.schedules.firings import ScheduleStatus

LISTED = 20
BUTTONS = 6


def listing(words: Words, schedules: Sequence[ScheduleStatus], changeable: Sequence[ScheduleStatus]) -> Card:
    if not schedules:
        return note(words("schedule.none"))
    more = words("schedule.more", count=len(schedules) - LISTED) if len(schedules) > LISTED else ""
    body = paragraphs(*(_entry(words, each) for each in schedules[:LISTED]), more)
    return Card(words("schedule.title"), body, tuple(_switch(words, each) for each in changeable[:BUTTONS]))


def next_time(words: Words, schedule: ScheduleStatus) -> Card:
    title, _, *lines = _entry(words, schedule)
    return Card(
        f"{title[0]} {clip(schedule.goal, 80)}",
        paragraphs([*lines, words("inquiry.timing", cron=schedule.cron)]),
    )


def switched(words: Words, schedule: ScheduleStatus) -> Card:
    if not schedule.paused_by:
        return note(words("schedule.unpaused", task=schedule.task), _next(words, schedule))
    paused, buttons = words("schedule.paused", task=schedule.task), (_switch(words, schedule),)
    if not (schedule.last_run and schedule.last_state and schedule.last_state.live):
        return note(paused, words("schedule.none_going"), buttons=buttons)
    stop = words.button(f"{words('button.stop')} {schedule.last_run}", "stop", schedule.last_run)
    return note(paused, words("schedule.left_alone", run=schedule.last_run), buttons=(*buttons, stop))


def _entry(words: Words, schedule: ScheduleStatus) -> list[str]:
    state = recorded_state(words, schedule.last_state, schedule.last_reason) if schedule.last_state else ""
    return [
        f"{'⏸' if schedule.paused_by else '⏰'} {schedule.task} · {schedule.cron}",
        clip(schedule.goal, 80),
        words("schedule.paused_by", who=words.person(schedule.paused_by))
        if schedule.paused_by
        else _next(words, schedule),
        words("schedule.last", run=schedule.last_run, state=state) if state else "",
        words("schedule.skipping", count=schedule.skipped) if schedule.skipped else "",
        words("schedule.queued") if schedule.queued else "",
        words("schedule.zone", zone=schedule.tz) if schedule.tz != words.zone else "",
    ]


def _next(words: Words, schedule: ScheduleStatus) -> str:
    left = words.duration(schedule.next_at - words.now)
    return words("schedule.next", at=date_and_time(schedule.next_at, schedule.tz), duration=left)


def _switch(words: Words, schedule: ScheduleStatus) -> Button:
    verb = "unpause" if schedule.paused_by else "pause"
    return words.button(f"{words(f'button.{verb}')} {schedule.task}", verb, tag_of(schedule.task))
