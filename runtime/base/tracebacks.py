"""Frees what an error keeps alive. Errors often end up in cycles, and an idle service may never collect those."""

import gc
import traceback


def free_locals(error: BaseException) -> None:
    """Clears the variables of the ended frames that the error and its causes came through. Their lines remain."""
    errors: list[BaseException | None] = [error]
    seen = set()
    while errors:
        if (each := errors.pop()) is None or id(each) in seen:
            continue
        seen.add(id(each))
        errors += [each.__cause__, each.__context__, *(each.exceptions if isinstance(each, BaseExceptionGroup) else ())]
        for frame, _ in traceback.walk_tb(each.__traceback__):
            # Only a frame that has ended is tracked. `traceback.clear_frames` would close a suspended coroutine too.
            if gc.is_tracked(frame):
                frame.clear()
                frame.f_locals  # noqa: B018 (before Python 3.13 this is a copy, which reading brings up to date)
