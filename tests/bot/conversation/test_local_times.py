"""Every clock time in a message goes to the platform as a time, and nothing else does."""

from datetime import timedelta

from handrail import Schedule
from handrail.testing import Chat
from tests.bot.conversation.test_names import known, until_named
from tests.support.chats import MEMBER, OPERATOR


def times_in(post):
    """Each time, as the text at its place and the moment that it stands for."""
    marks = ((paragraph.text, time) for paragraph in post._card.body for time in paragraph.times)
    return [(text[time.start :][: len(time.label)], time.at) for text, time in marks]


async def test_times_are_marked_and_a_task_cannot_add_one(app):
    @app.task("Job")
    async def job(run):
        await run.step("01-15 08:00:00 UTC", lambda: None)

    @app.task("Report", schedule=Schedule("0 9 * * *", tz="Asia/Shanghai"))
    async def report(run):
        pass

    async with Chat(app) as chat:
        began = chat.clock.now()
        await chat.say("run job")
        await chat.advance(timedelta(hours=1))
        [answer], [history] = await chat.say("who started R1?"), await chat.say("history R1")
        assert times_in(answer) == [("today at 08:00 UTC", began)]
        [events] = [paragraph for paragraph in history._card.body if paragraph.times]
        assert events.text.count("01-15 08:00:00 UTC") > len(events.times) == len(events.text.split("\n"))
        assert all(events.text[: time.start][-1:] in ("", "\n") for time in events.times)
        assert times_in(*await chat.say("R1 是什么时候开始的"))[0] == ("今天 08:00 UTC", began)
        assert times_in(*await chat.say("what happened since 7am?")) == [("today at 07:00 UTC", began - 3600)]
        assert times_in(*await chat.say("schedules")) == [("2027-01-16 09:00 Asia/Shanghai", began + 17 * 3600)]


async def test_a_file_for_one_reader_is_in_their_zone_and_a_shared_one_in_the_teams(app, slack):
    @app.task("Job")
    async def job(run):
        for number in range(30):
            await run.step(f"step {number}", lambda: None)

    slack.settings["timezone"] = "Europe/Berlin"
    slack.fake.set_profile(OPERATOR, "Oz", "Asia/Tokyo")
    await known(slack, {MEMBER: "Ann"})
    await until_named(slack, {OPERATOR: "Oz"})
    await slack.run("job")
    for where, zone, time in [({}, "Asia/Tokyo", "17:00"), ({"chat": slack.group}, "Europe/Berlin", "09:00")]:
        *_, attached = await slack.say("history R1", person=OPERATOR, mention=True, **where)
        assert (
            f"Times are {zone}.\n\n2027-01-15 {time}:00 started by Ann (" in attached.files["R1-history.txt"].decode()
        )
