"""A program's output as a terminal shows it."""

import pytest

from handrail.runtime.base.terminal import Tail, as_shown
from handrail.runtime.scripts.messages import Fail, Progress


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("a,b\t\r\n\0c  \n\n", "a,b\t\r\n\0c  \n\n"),
        ("one\n10%\r90%\r", "one\n90%"),
        ("Downloading\rDone", "Doneloading"),
        ("Downloading\r\x1b[KDone\r\n", "Done\n"),
        ("Downloading\x1b[2K\x1b[1GDone", "Done"),
        ("Downloading\r下载完成了。", "下载完成了。"),
        ("\x1b[1;38:5:196mred\x1b(B\x1b[m\x07 \x1b[?25lplain\x1b[3", "red plain"),
        ("\x1b]0;title\x07see \x1b]8;;http://example.com\x1b\\this\x1b]8;;\x1b\\", "see this"),
        ("wait |\b/\b-\bok _\bb", "wait ok b"),
        ("a: 1%\nb: 1%\n\x1b[2A\x1b[2Ka: done\n\x1b[2Kb: done\n", "a: done\nb: done\n"),
        ("kept\nold\nold\n\x1b[2F\x1b[Jnew\n", "kept\nnew\n"),
        ("old\n\x1b[H\x1b[2Jnew \x1b7 1%\x1b899%", "new 99%"),
        ("\x1b[9A\x1b[9D\bhere", "here"),
        ("hunter\x1b[1m2-secret\nhunter2-secret\rX", "[secret]\nXsecret]"),
    ],
)
def test_it_is_the_same_however_the_reads_cut_it(printed, shown):
    tail = Tail(1000, ["hunter2-secret"])
    for byte in printed.encode():
        tail.add(1, bytes([byte]))
    assert tail.text() == as_shown(printed, ["hunter2-secret"]) == shown


def test_a_cut_character_waits_for_its_rest_whatever_the_other_stream_says():
    tail = Tail(1000, [])
    tail.add(1, "好".encode()[:2])
    tail.add(2, b"warning\n")
    assert tail.text() == "warning\n"
    tail.add(1, "好".encode()[2:] + b"\xff\xe5")
    tail.add(1, b"")
    assert tail.text() == "warning\n好\ufffd\ufffd"


def test_a_progress_bar_pushes_out_no_line_and_a_long_line_keeps_its_end():
    tail = Tail(1000, [])
    tail.add(1, b"Error: no disk\n")
    for done in range(2001):
        tail.add(1, b"\r\x1b[32m%d of 2000\x1b[0m" % done)
    assert tail.last_lines() == "Error: no disk\n2000 of 2000"
    tail.add(1, b"\n" + b"\x1b[31mline\x1b[0m\n" * 100)
    assert set(tail.text().split()) == {"line"} and tail.is_truncated
    tail.add(1, "长".encode() * 5000 + b"end")
    assert tail.last_lines() == "…" + "长" * 397 + "end"


def test_a_report_is_read_the_same_way():
    assert Fail(message="1%\r\x1b[31mno\0disk\x1b[0m\n").message == "no\ufffddisk"
    assert Progress(done=1, total=2, note="\x1b[1m" * 100 + "half").note == "half"


@pytest.mark.parametrize("cut", range(1, 14))
def test_no_part_of_a_cut_secret_is_shown_whatever_the_other_stream_says(cut):
    secret = "hunter2-secret"
    tail = Tail(1000, [secret])
    tail.add(1, b"key: " + secret[:cut].encode())
    assert tail.last_lines() == "key:"
    tail.add(2, b"warning\n")
    tail.add(1, secret[cut:].encode() + b" ah")
    tail.add(1, b"")
    assert tail.last_lines() == "key: warning\n[secret] ah"
