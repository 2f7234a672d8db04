"""A marker is planted in every internal field, and no guest is sent one, whatever they and the staff do.

`open_desk` checks that as it closes, and also that no guest has done more than a guest may.
For a longer search, set PROPERTY_EXAMPLES and PROPERTY_SEED, and run this file with `-m slow --timeout 0`.
"""

import asyncio
import inspect
import os
import re
from itertools import count, cycle, product
from random import Random

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from handrail import RequestRefused, Runtime
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.wording.layout import tag_of
from handrail.runtime.errors import NotAllowed
from handrail.runtime.ids import run_name
from tests.system.properties import marked_tasks as courses
from tests.system.properties import moves
from tests.system.properties.desk import MEMBER, OPERATOR, OTHER_OPERATOR, REVIEWER, open_desk, word_of
from tests.system.properties.marked_tasks import REVIEWERS

EXAMPLES = max(1, int(os.environ.get("PROPERTY_EXAMPLES", 100)) // 25)
"""One example here takes as long as many do in the other searches."""
SEED = int(os.environ.get("PROPERTY_SEED", 1))
pytestmark = pytest.mark.timeout(400)
PLATFORMS = ["slack", "telegram"]
ITS_GUEST = None
STEERING = {
    courses.asks: [(ITS_GUEST, f"answer {courses.MISFIT}"), (ITS_GUEST, "answer 3"), (OPERATOR, "remind {}")],
    courses.is_reviewed: [(REVIEWER, "edit {} zqxjfield=zqxjedit"), (OPERATOR, "stop {}"), (OPERATOR, "resume {}")],
    courses.is_in_doubt: [
        (OPERATOR, "resolve {} zqxjaction done zqxjattested"),
        (OPERATOR, "assign {} {}"),
        (OTHER_OPERATOR, "handback {} zqxjhandback"),
    ],
    courses.is_confirmed: [(OPERATOR, "changes {} zqxjcomment")],
    courses.fails: [(OPERATOR, "handback {}"), (OPERATOR, "close {} zqxjwhy")],
    courses.hands_over: [(OPERATOR, "claim {}"), (OPERATOR, "note {} zqxjnote"), (OPERATOR, "release {}")],
    courses.awaits_a_signal: [(OPERATOR, "stop {}"), (OPERATOR, "rewind {} to zqxjstep"), (OPERATOR, "fork {} both")],
    courses.asks_a_role: [(REVIEWER, "answer {} zqxjanswer")],
    courses.uses_an_agent: [(REVIEWER, "approve {2}")],
    courses.runs_late: [(OPERATOR, "tell {} zqxjtold"), (OPERATOR, "budget {} steps=9000")],
}
"""For each course, who sends what. The blanks are the run, the other operator and the open review."""
EVENTS = """answer_invalid review_edited review_escalated approved changes_requested stopped resumed resolved claimed
    released noted handed_back rewound forked budget_raised signalled expired takeover_escalated package_undelivered"""


@pytest.mark.slow
async def test_a_day_at_the_desk(database):
    """Staff are shown each marker and guests what is theirs, so finding no marker means something."""
    random = Random(SEED)
    async with open_desk("slack", database) as desk:
        guest, other = desk.new_guest(), desk.new_guest()
        reviewed = await desk.begin_course(other, courses.is_reviewed)
        for text in ("edit {} zqxjfield=zqxjedit", "reject {} zqxjcomment"):
            await desk.write(REVIEWER, text.format(reviewed))
        await desk.begin_course(other, courses.ends_at_once)
        run = await desk.begin_course(guest, courses.is_in_doubt)
        for text in ("claim {}", "note {} zqxjnote", "evidence {}", "reply {} " + f"A new {word_of(guest)} is coming"):
            await desk.write(OPERATOR, text.format(run), chat=desk.group, mention=True)
        await moves.operators_talk_in_a_thread(desk, random)
        await moves.guest_sends_a_file_that_fails(desk, random)
        await desk.open_home(guest)
        for text in ("where is it now?", f"history {run}", f"evidence {run}", f"status {reviewed}", "为什么失败了？"):
            await desk.write(guest, text)
        forged = {verb: f"en {verb} {run}" for verb, spec in COMMANDS.items() if re.fullmatch(spec.button or "", run)}
        for data in ({data.split()[1]: data for data in desk.button_data} | forged).values():
            await desk.click(guest, data)
        await desk.write(OPERATOR, f"close {run} zqxjclosereason")
        await moves.guest_fills_in_a_form(desk, random)
        async with desk.as_a_member(other):
            left_behind = await desk.begin_course(other, courses.is_reviewed, "zqxjtask")
        async with desk.as_a_member(guest, REVIEWERS):
            await desk.write(guest, f"review {left_behind}")
        for text in ("takeover {} zqxjreason", "reply {} zqxjreply", "close {} zqxjclosereason"):
            await desk.write(OPERATOR, text.format(left_behind))

        staff_saw = repr([(post.versions, post.files) for post in desk.posts_for_staff])
        fields = "action argument receipt evidence exception file content edit comment note risk closereason name2"
        assert [field for field in fields.split() if f"zqxj{field}" not in staff_saw] == []
        assert "now have no role, so they are sent nothing" in staff_saw
        assert f"A new {word_of(guest)} is coming" in "".join(desk.sent_to(guest))
        for own in ("Here is the label for your {}", "One {}", "Your {} is settled"):
            assert own.format(word_of(other)) in "".join(desk.sent_to(other))


async def test_the_runtime_refuses_a_guest_all_but_four_controls_of_their_own_run(database):
    """It tries every method that takes an actor, so a new one is covered by itself."""
    methods = {name: inspect.signature(it).parameters for name, it in inspect.getmembers(Runtime, inspect.isfunction)}
    controls = {name: takes for name, takes in methods.items() if "actor" in takes and not name.startswith("_")}
    async with open_desk("telegram", database) as desk:
        guest, other = desk.new_guest(), desk.new_guest()
        runs = [await desk.begin_course(guest, each) for each in (courses.is_reviewed, courses.is_in_doubt)]
        review, actor = (await desk.runtime.status(runs[0])).waiting_for[0].review, desk.fake.person(guest)
        known = {"version": review.id, "action": "zqxjaction", "outcome": "done", "values": {}, "task": "zqxjschedule"}
        before = await desk.moment()
        for (name, takes), run, person in product(controls.items(), runs, (guest, other)):
            if person == guest and name in ("answer", "tell", "takeover", "stop"):
                continue
            needed = [each for each, it in takes.items() if it.default is it.empty and each != "self"]
            arguments = {each: (known | {"run": run}).get(each, actor) for each in needed}
            arguments |= {"steps": 10**6} if name == "budget" else {}
            with pytest.raises(RequestRefused) as refusal:
                await getattr(desk.runtime, name)(**arguments, actor=desk.fake.person(person))
            has_its_own_refusal = name == "answer" or "version" in takes
            assert refusal.type is NotAllowed or has_its_own_refusal, f"{name} got as far as: {refusal.value}"
        assert (await desk.moment()).event == before.event


@pytest.mark.slow
def test_no_marker_reaches_a_guest_in_any_order_of_events(tmp_path):
    numbers = count()
    moves.examples_of_buttons()

    async def play(platform, first_courses, sequence):
        async with open_desk(platform, tmp_path / f"{next(numbers)}.db") as desk:
            for course in first_courses:
                await desk.begin_course(desk.new_guest(), course)
            for move, choices in sequence:
                await move(desk, Random(choices))

    @seed(SEED)
    @settings(max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(
        st.sampled_from(PLATFORMS),
        st.lists(st.sampled_from(courses.COURSES), min_size=3, max_size=5),
        st.lists(st.tuples(st.sampled_from(moves.MOVES), st.integers(0, 2**32)), min_size=20, max_size=60),
    )
    def search(platform, first_courses, sequence):
        asyncio.run(play(platform, first_courses, sequence))

    search()


@pytest.mark.slow
async def test_no_marker_reaches_a_guest_by_any_one_move(database):
    """The short search may leave some out."""
    random = Random(SEED)
    async with open_desk("telegram", database) as desk:
        for course in (courses.is_in_doubt, courses.is_reviewed, courses.asks):
            await desk.begin_course(desk.new_guest(), course)
        for move in dict.fromkeys(moves.MOVES):
            await move(desk, random)


@pytest.mark.slow
async def test_every_marker_is_in_play_and_none_reaches_a_guest(database):
    """Each course is seen through, since chance seldom does that, and its guest asks after it at every turn."""
    random = Random(SEED)
    async with open_desk("slack", database) as desk:
        for course in courses.COURSES:
            run = await desk.begin_course(guest := desk.new_guest(), course)
            await desk.write(guest, "where is it now?")
            for person, text in STEERING.get(course, ()):
                reviews = [wait.review.id for wait in (await desk.runtime.status(run)).waiting_for if wait.review]
                await desk.write(person or guest, text.format(run, desk.fake.person(OTHER_OPERATOR), *reviews))
                await desk.write(guest, f"status {run}")
        await desk.begin_course(MEMBER, courses.ends_at_once, "zqxjtask")
        await desk.write(MEMBER, "tasks")
        await desk.write(MEMBER, f"run zqxjtask {courses.MISFIT}")
        for seconds in (700, 1000):
            await moves.time_passes(desk, random, seconds)
        for move in (moves.a_signal_comes, moves.guest_asks_during_a_step, moves.the_operators_channel_fails):
            await move(desk, random)
        await moves.posts_pile_up(desk, random)
        await moves.time_passes(desk, random, 90_000)

        def stored(tx):
            tables = ("events", "calls", "run_data", "runs")
            return repr([tuple(row) for table in tables for row in tx.rows(f"SELECT * FROM {table}")])

        in_play = await desk.store.read(stored) + repr([(post.versions, post.files) for post in desk.posts_for_staff])
        planted = set(re.findall(r"zqxj[a-z]+", inspect.getsource(courses) + repr([*STEERING.values()])))
        assert " ".join(marker for marker in planted if marker not in in_play) == ""
        assert " ".join(kind for kind in EVENTS.split() if f"'{kind}'" not in in_play) == ""
        assert "waiting for the guest's answer, and I have not reminded them" in in_play
        assert any("📋" in post.text for post in desk.posts_for_staff), "no digest was posted"


@pytest.mark.slow
@pytest.mark.parametrize("course", [courses.is_reviewed, courses.is_in_doubt, courses.ends_at_once])
async def test_no_command_or_button_shows_a_guest_more_of_their_own_run(course, database):
    random = Random(SEED)
    async with open_desk(PLATFORMS[course is courses.is_in_doubt], database) as desk:
        state = None

        async def guest_with_a_run_in_that_state(guest=None, run=None):
            nonlocal state
            if not run or (await desk.runtime.status(run)).state != state:
                run = await desk.begin_course(guest := desk.new_guest(), course)
                state = (await desk.runtime.status(run)).state
            return guest, run

        guest, run = await guest_with_a_run_in_that_state()
        for word in moves.WORDS:
            await desk.write(guest, f"{word} {run}")
            guest, run = await guest_with_a_run_in_that_state(guest, run)
        for verb in moves.examples_of_buttons():
            await desk.click(guest, moves.forge(desk, random, verb, run))
            guest, run = await guest_with_a_run_in_that_state(guest, run)


@pytest.mark.slow
async def test_what_is_anothers_looks_exactly_like_what_does_not_exist(database):
    """Of two new guests, one names a real run, task, review or form, and the other names none."""
    async with open_desk("telegram", database) as desk:
        other = desk.new_guest()
        await desk.click(other, f"en offer {tag_of('refund')}")
        form = desk.button_data[-1].split()[2]
        await desk.begin_course(other, courses.is_reviewed)
        await desk.begin_course(other, courses.is_in_doubt)
        await desk.begin_course(MEMBER, courses.asks, "zqxjtask")
        runs = [run_name(run.id) for run in await desk.records()]
        review = (await desk.runtime.status(runs[0])).waiting_for[0].review.id
        unreal = {"ZQXJTASK": "ZQXJNONE", review: "0123abcd", form: "0123456789ab", tag_of("zqxjtask"): "0123456789ab"}
        unreal |= dict.fromkeys(runs, "R9999")
        real = re.compile(rf"\b({'|'.join(unreal)})\b")

        async def answer_to(act, text):
            posts = await act(guest := desk.new_guest(), text)
            shown = repr([(post.text, post.buttons, list(post.files)) for post in posts])
            for run in await desk.records(1):  # or the next guest would be told that one more is ahead
                if desk.guest_of(run) == guest and not run.state.final:
                    await desk.runtime.close(run_name(run.id), actor=desk.fake.person(OPERATOR))
            return re.sub(rf"R\d+|\d{{4}}|{'|'.join([*unreal, *unreal.values()])}", "…", shown)

        random, each_run = Random(SEED), cycle(runs)
        verbs = {verb: word for word, (verb, _) in moves.command_words().items()}
        typed = [f"{word} {next(each_run)}" for word in (*verbs.values(), "stop", "where is", "停止", "状态")]
        pressed = [moves.forge(desk, random, verb, next(each_run)) for verb in moves.examples_of_buttons()]
        pressed += [f"en discard {form}", f"en approve {review}", f"en offer {tag_of('zqxjtask')}"]
        probes = [*product([desk.write], [*typed, "run ZQXJTASK 1", "ZQXJTASK"]), *product([desk.click], pressed)]
        for act, text in [probe for probe in probes if real.search(probe[1])]:
            assert await answer_to(act, text) == await answer_to(act, real.sub(lambda it: unreal[it[0]], text)), text
