"""Tells an exit that a signal has caused from one that the running code asked for."""

import dis
import signal
import traceback


def comes_from_a_signal(error: BaseException) -> bool:
    """A handler raises in whatever code is running. Its Ctrl-C or its `sys.exit()` is meant for the whole process."""
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    if any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__)):
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    # Python's own handler of SIGINT has no frame, but its exception does not begin at a `raise`.
    is_raised = not last or dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return isinstance(error, KeyboardInterrupt) and not is_raised
