"""Works out which run a worker's death or freeze points to, from its stack dump and its threads' marks."""

import re
import signal
import sysconfig
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from handrail.runtime.base.thread_marks import Mark, Marks
from handrail.runtime.replay.task_source import Site
from handrail.runtime.state.worker_faults import Diagnosis
from handrail.storage.records.runs import Interruption

FRAMES_KEPT = 12

_HEADING = re.compile(r"(?:(Current thread|Thread) 0x([0-9a-f]+).*|Stack) \(most recent call first\):")
_FRAME = re.compile(r'  File "(.*)", line ([0-9]+|\?\?\?) in (.*)')
_ESCAPE = re.compile(r"\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|\\U[0-9a-f]{8}")
_OURS = tuple(f"{Path(__file__).parents[2] / part}/" for part in ("runtime", "storage"))
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})
_STANDARD = (sysconfig.get_path("stdlib"), "<frozen ")
_OWN_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGTRAP)


class Frame(NamedTuple):
    site: Site
    function: str


@dataclass
class Dump:
    """What `faulthandler` printed. Each stack begins with its innermost frame."""

    threads: dict[int, list[Frame]] = field(default_factory=dict)
    current: int | None = None
    """The thread that made the dump, which after a fatal signal is the one at fault."""
    loop: list[Frame] = field(default_factory=list)
    """The event loop's stack, which a frozen worker gives apart, since a dump stops at 100 threads."""

    @classmethod
    def parse(cls, text: str) -> "Dump":
        dump, stack = cls(), list[Frame]()
        for line in text.splitlines():
            if heading := _HEADING.fullmatch(line):
                stack = []
                if not heading[2]:
                    dump.loop = stack
                    continue
                dump.threads[ident := int(heading[2], 16)] = stack
                dump.current = ident if heading[1] == "Current thread" else dump.current
            elif frame := _FRAME.fullmatch(line):
                site = Site(_unescaped(frame[1]), int(frame[2]) if frame[2].isdigit() else 0)
                stack.append(Frame(site, _unescaped(frame[3])))
        return dump


def of_a_death(code: int, text: str, marks: Marks, *, has_an_error: bool = False) -> Diagnosis:
    """`code` is the exit code, or minus the signal. `has_an_error` means that the worker itself gave up."""
    dump = Dump.parse(text)
    at_fault = [mark for mark in (marks.loop, *marks.threads) if mark and mark.ident == dump.current]
    return Diagnosis(
        Interruption.WORKER_DIED,
        {"signal": signal_name(-code)} if code < 0 else {"exit_code": code},
        {mark.run_id: _where(dump.threads[mark.ident]) for mark in at_fault},
        may_be_from_outside=has_an_error or (code < 0 and -code not in _OWN_FAULTS),
    )


def of_a_freeze(seconds: float, text: str, marks: Marks, computing: Collection[int] | None) -> Diagnosis:
    """`computing` are the native ids of the threads that were using the CPU, or None if that is not known.

    A thread that keeps the GIL stops the event loop wherever it happens to be, which may be in an innocent run.
    """
    dump, detail = Dump.parse(text), {"seconds": seconds}
    if not (dump.threads or dump.loop):  # it could not even handle a signal, as when it has been suspended
        return Diagnosis(Interruption.WORKER_FROZE, detail, may_be_from_outside=True)
    is_gil_kept = marks.pulse_age > seconds / 2
    found: list[Mark] = [marks.loop] if marks.loop else []
    is_certain = marks.callback_age > seconds / 2
    if is_gil_kept:
        found += marks.threads
        holders = [mark for mark in found if mark.native_id in (computing or ())]
        # A library may compute without the GIL, so a thread is the holder for certain only if no other computes.
        found, is_certain = holders if computing else found, len(holders) == len(computing or ()) == 1
    stacks = {mark: dump.threads.get(mark.ident) or (dump.loop if mark is marks.loop else []) for mark in found}
    sites = {mark.run_id: _where(stack) for mark, stack in stacks.items()}
    # With no line of its own, the event loop may be in Handrail's code, waiting for the database on a run's behalf.
    is_proof = is_certain and len(found) == 1 and "line" in sites[found[0].run_id]
    is_in_a_task = is_gil_kept or any(map(_where, [dump.loop, *stacks.values()]))
    return Diagnosis(Interruption.WORKER_FROZE, detail, sites, is_proof, may_be_from_outside=not is_in_a_task)


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in signal.valid_signals() and number < 32 else f"signal {number}"


def _where(stack: list[Frame]) -> dict[str, Any]:
    """Returns the innermost line of the author's own, or else the outermost of an installed package, and the stack."""
    called_by_us = next((depth for depth, frame in enumerate(stack) if _is_the_scheduler(frame)), len(stack))
    theirs = [frame for frame in stack[:called_by_us] if not _is_plumbing(frame)]
    if not theirs:
        return {}
    site, function = next((each for each in theirs if not each.site.path.startswith(_INSTALLED)), theirs[-1])
    frames = [frame for frame in stack[:called_by_us] if not frame.site.path.startswith(_OURS)][:FRAMES_KEPT]
    kept = [frame.site.detail() | {"function": frame.function} for frame in frames]
    return {**site.detail(), "function": function, "stack": kept}


def _is_the_scheduler(frame: Frame) -> bool:
    """Whether the frame is the one that marked the thread, so that all below it is the worker's own start."""
    return frame.site.path.endswith("/base/thread_marks.py")


def _is_plumbing(frame: Frame) -> bool:
    path = frame.site.path
    return path.startswith(_OURS) or (path.startswith(_STANDARD) and not path.startswith(_INSTALLED))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[0][2:], 16)), text)
