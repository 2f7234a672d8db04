"""Which run a dump and the threads' marks point to."""

import json
import sysconfig

from handrail.runtime.base import thread_marks
from handrail.runtime.base.thread_marks import Mark, Marks
from handrail.runtime.worker.diagnosis import of_a_death, of_a_freeze

LOOP, THREAD = Mark(1, 0xA, 100), Mark(2, 0xB, 101)
LIBRARY = f"{sysconfig.get_path('purelib')}/lib/core.py"


def stack(heading, *sites):
    frames = [*sites, (thread_marks.__file__, 1), ("/bin/start.py", 2)]
    lines = [f'  File "{path}", line {line} in work' for path, line in frames]
    return "\n".join([f"{heading} (most recent call first):", *lines, "", ""])


BOTH = stack("Thread 0x0b", ("/app/match.py", 9)) + stack("Current thread 0x0a", ("/app/tasks.py", 4))


def lines(diagnosis):
    return {run: (site.get("file"), site.get("line")) for run, site in diagnosis.sites.items()}


def test_a_fatal_signal_points_to_the_authors_line_in_the_faulting_thread():
    dump = stack("Current thread 0x0b", (json.__file__, 3), (LIBRARY, 5), ("/app/\\u62a5\\u8868.py", 9))
    found = of_a_death(-11, dump + stack("Thread 0x0a", ("/app/tasks.py", 4)), Marks(LOOP, (THREAD,)))
    assert (lines(found), found.detail, found.is_proof) == ({2: ("报表.py", 9)}, {"signal": "SIGSEGV"}, False)
    assert [frame["file"] for frame in found.sites[2]["stack"]] == ["__init__.py", "core.py", "报表.py"]


def test_a_task_in_an_installed_package_is_named_by_its_outermost_line():
    found = of_a_death(-11, stack("Current thread 0x0b", (LIBRARY, 5), (LIBRARY, 80)), Marks(None, (THREAD,)))
    assert lines(found) == {2: ("core.py", 80)}


def test_a_kill_points_to_nobody_whoever_was_running():
    found = of_a_death(-9, "", Marks(LOOP, (THREAD,)))
    assert (found.sites, found.may_be_from_outside) == ({}, True)


def test_a_callback_that_never_returns_is_proof_even_beside_a_busy_thread():
    found = of_a_freeze(20, BOTH, Marks(LOOP, (THREAD,), callback_age=20), {THREAD.native_id})
    assert (lines(found), found.is_proof) == ({1: ("tasks.py", 4)}, True)


def test_a_thread_that_keeps_the_gil_is_blamed_and_not_the_run_that_it_stopped_on_the_loop():
    found = of_a_freeze(20, BOTH, Marks(LOOP, (THREAD,), callback_age=20, pulse_age=20), {THREAD.native_id})
    assert (lines(found), found.is_proof) == ({2: ("match.py", 9)}, True)


def test_where_the_gils_holder_is_not_known_all_who_may_be_are_suspects():
    for computing in (None, (), {100, 101}):
        found = of_a_freeze(20, BOTH, Marks(LOOP, (THREAD,), callback_age=20, pulse_age=20), computing)
        assert (found.sites.keys(), found.is_proof) == ({1, 2}, False)


def test_a_suspended_worker_or_one_that_waits_in_handrails_own_code_proves_nothing():
    for dump in ("", stack("Current thread 0x0a")):
        found = of_a_freeze(20, dump, Marks(LOOP, callback_age=20), ())
        assert (found.is_proof, found.may_be_from_outside) == (False, True)


def test_the_event_loop_is_found_beyond_the_hundredth_thread():
    dump = stack("Thread 0x0b", ("/app/match.py", 9)) + "...\n" + stack("Stack", ("/app/tasks.py", 4))
    assert lines(of_a_freeze(20, dump, Marks(LOOP, callback_age=20), ())) == {1: ("tasks.py", 4)}


def test_a_thread_that_a_task_started_by_itself_points_to_nobody():
    found = of_a_freeze(20, BOTH, Marks(LOOP, (THREAD,), callback_age=20, pulse_age=20), {999})
    assert (found.sites, found.may_be_from_outside) == ({}, False)
