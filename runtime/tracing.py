"""Opens the spans of runs and calls, once the SDK of OpenTelemetry is set up."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from handrail.runtime.base.names import without_items
from handrail.runtime.ids import run_name
from handrail.storage.records.calls import CallRecord, CallState
from handrail.storage.records.runs import RunRecord

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_NOTHING = nullcontext()


def span(name: str, run: RunRecord, call: CallRecord | None = None) -> AbstractContextManager[None]:
    """Opens a span that carries only names. Inputs, results and error messages are left out, as they may be private."""
    trace = sys.modules.get("opentelemetry.trace")
    # An SDK that nobody has set up exports nothing, and its spans would only cost time.
    if trace is None or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return _NOTHING
    return _span(trace.get_tracer("handrail"), name, run, call)


@contextmanager
def _span(tracer: "Tracer", name: str, run: RunRecord, call: CallRecord | None) -> Iterator[None]:
    from opentelemetry.trace import StatusCode

    about = {"handrail.run": run_name(run.id), "handrail.task": run.task}
    options = {"record_exception": False, "set_status_on_exception": False}
    with tracer.start_as_current_span(f"handrail {name}", attributes=about, **options) as opened:  # type: ignore[arg-type]
        try:
            yield
        finally:
            if call:
                opened.set_attributes({"handrail.call": without_items(call.name), "handrail.attempts": call.attempts})
                opened.set_attribute("handrail.state", call.state.value)
                opened.set_status(StatusCode.ERROR if call.state is CallState.FAILED else StatusCode.UNSET)
