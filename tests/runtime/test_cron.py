"""Cron lines as people bring them from other schedulers."""

import re
from datetime import UTC, datetime
from itertools import islice

import pytest

from handrail import Schedule
from handrail.runtime.schedule import times_after, timing_of

A_MONDAY = datetime(2027, 3, 1, tzinfo=UTC).timestamp()


def firings(cron, form, count):
    times = islice(times_after(Schedule(cron), A_MONDAY), count)
    return " ".join(datetime.fromtimestamp(at, UTC).strftime(form) for at in times)


@pytest.mark.parametrize(
    ("lines", "form", "expected"),
    [
        (["0 9 * * SAT-SUN", "0 9 * * 6-7", "0 9 ? * 6-0", "0 9 * * saturday, Sunday"], "%a%H", "Sat09 Sun09 Sat09"),
        (["0 9 * * MON-SUN", "0 9 * * 1-0", "0 9 * * ?"], "%a", "Mon Tue Wed Thu Fri Sat Sun Mon"),
        (["0 9 * * FRI-MON", "0 9 * * 5-1", "0 9 * * friday – monday"], "%a", "Mon Fri Sat Sun Mon"),
        (["0 9 * * FRI-TUE/2", "0 9 * * Tues,fri,7"], "%a", "Tue Fri Sun Tue"),
        (["0 9 * * 7-2", "0 9 * * SUN-TUE # early in the week"], "%a", "Mon Tue Sun Mon"),
        (["0 9 * * 7", "0 9 * * 7-0", "0 9 * * 7-7", "0 9 * * SUN-SUN"], "%a%d", "Sun07 Sun14"),
        (["0 22-2 * * *"], "%H", "01 02 22 23 00"),
        (["0 0 1 NOV-FEB *", "0 0 1 November-february ?"], "%b", "Nov Dec Jan Feb Nov"),
        (["0 9 * * Monday#2"], "%b%d", "Mar08 Apr12"),
        (["@midnight", " @Daily  # late", "０\u3000０\xa0＊\t* *\r\n", "'0 0 * * *'"], "%d:%H", "02:00 03:00"),
        (["@annually", "@YEARLY", "cron(0 0 1 January ?)"], "%Y%m%d", "20280101 20290101"),
    ],
)
def test_a_line_fires_when_its_author_means(lines, form, expected):
    assert {line: firings(line, form, len(expected.split())) for line in lines} == dict.fromkeys(lines, expected)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("CRON_TZ=America/Port-au-Prince 0 9 * * *", 'Schedule("0 9 * * *", tz="America/Port-au-Prince")'),
        ("0 0 9 ? * MON-FRI", 'Without the seconds, write "0 9 * * MON-FRI"'),
        ("0 30 9 ? * 2 2027", 'write "30 9 * * 2". Weekday 1 is Monday here'),
        ("cron(0 9 ? * MON-FRI *)", 'Without the year, write "0 9 * * MON-FRI"'),
        ("0 9 * * * *", 'Without the seconds, write "9 * * * *". Without the year, write "0 9 * * *"'),
        ("0 9 * * 1 /usr/bin/backup --all", 'Write "0 9 * * 1"'),
        ("0 9 * * MON to FRI", 'such as "0 9 * * MON-FRI"'),
        ("@daily root backup", 'Write "0 0 * * *"'),
        ("@every 5m", 'Write "*/5 * * * *"'),
        ("rate(6 hours)", 'Write "0 */6 * * *"'),
        ("@every 1h30m", "run.sleep"),
        ("@reboot", "handrail start"),
        ("@fortnightly", "@weekly, @monthly"),
        ("0 24 * * *", "midnight is 0"),
        ("0 9 * * weekdays", "MON to SUN"),
        ("H 9 * * *", "0 to 59"),
        ("", "five fields"),
    ],
)
def test_a_refusal_shows_how_to_write_it(line, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        Schedule(line)


def test_a_line_of_the_first_release_is_stored_as_it_was_so_its_missed_times_still_count():
    for line in ("0 9 * * mon-fri", "*/5 1-5/2 L,LW jan 5L,MON#1"):
        assert timing_of(Schedule(line)) == f"{line} UTC"
