"""Figures for Prometheus. They are counts alone: no goal, person or chat is named."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate

import prometheus_client as prometheus
from aiohttp import web
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from handrail.bot.delivery.failure_reports import DAY
from handrail.bot.service.service import Service
from handrail.bot.service.worker.supervisor import WorkerSupervisor
from handrail.runtime.base.clock import Clock
from handrail.storage.errors import StorageError
from handrail.storage.records.runs import State
from handrail.storage.store import Store
from handrail.storage.tables import cards, failed_posts, notices, takeovers, totals
from handrail.storage.transaction import Tx

_GAUGES = {
    "healthy": "1 if /healthz passes",
    "chats_unreachable": "Chats whose messages are being held",
    "chats_refusing": "Chats that have refused a post, an edit or a file in the last day",
    "reviews_open": "Reviews that nobody has decided",
    "actions_unknown": "Actions whose outcome is unknown",
    "resource_waiters": "Places in the queues for resources",
    "messages_unsent": "Messages waiting to be posted to chats that can be reached",
    "oldest_unsent_seconds": "How long the oldest of those has waited",
    "urgent_messages_unsent": "Answers, stop reports, reviews and the like that are waiting to be posted",
    "oldest_urgent_unsent_seconds": "How long the oldest of those has waited",
    "chats_waiting": "Chats that have a message waiting to be posted",
    "notices_unrelayed": "Events that have yet to be turned into messages",
    "cards_stale": "Cards that are waiting for an edit",
    "takeovers_unclaimed": "Held runs that no operator has claimed",
    "oldest_unclaimed_seconds": "How long the first of those has been held",
    "takeovers_unanswered": "Claimed runs whose requester has written and had no reply",
    "oldest_unanswered_seconds": "How long the first of those has had no reply",
}
_TIMES: dict[takeovers.Measure, str] = {
    "claim": "From when a run was held until it was first claimed",
    "resolve": "From when a run was held until it was handed back or closed",
}
_OF_A_PROCESS: dict[str, tuple[Callable[[str, str, float], Metric], str]] = {
    "resident_memory_bytes": (GaugeMetricFamily, "Resident memory of the worker processes"),
    "open_fds": (GaugeMetricFamily, "Files that the worker processes have open"),
    "cpu_seconds": (CounterMetricFamily, "CPU time of the worker processes that exist"),
}


class _TakeoverTimes(Collector):
    """The counts are in the database, so every gateway gives the same ones, and a restart loses none."""

    def __init__(self) -> None:
        self._histograms: list[HistogramMetricFamily] = []

    def read(self, tx: Tx) -> None:
        histograms = []
        for measure, means in _TIMES.items():
            counts, seconds = takeovers.times(tx, measure)
            within = accumulate(counts.get(bound, 0) for bound in (*takeovers.BUCKETS, takeovers.BEYOND_BUCKETS))
            buckets = list(zip([*(str(float(bound)) for bound in takeovers.BUCKETS), "+Inf"], within, strict=True))
            histograms.append(HistogramMetricFamily(f"handrail_takeover_{measure}_seconds", means, buckets, seconds))
        self._histograms = histograms

    def collect(self) -> list[HistogramMetricFamily]:
        return self._histograms


class _Workers(Collector):
    """The usual figures of a process, added up over the worker processes."""

    def __init__(self, supervisor: WorkerSupervisor) -> None:
        self._supervisor = supervisor

    def collect(self) -> Iterator[Metric]:
        pids, restarts = self._supervisor.pids, self._supervisor.restarts
        yield GaugeMetricFamily("handrail_worker_processes", "Worker processes that exist", len(pids))
        yield CounterMetricFamily("handrail_worker_restarts", "Workers started in place of another", restarts)
        sums: defaultdict[str, float] = defaultdict(float)
        for pid in pids:
            for metric in prometheus.ProcessCollector(pid=partial(int, pid), registry=None).collect():
                sums[metric.name] += metric.samples[0].value
        for name, (family, means) in _OF_A_PROCESS.items():
            if f"process_{name}" in sums:
                yield family(f"handrail_worker_{name}", means, sums[f"process_{name}"])


class Metrics:
    def __init__(self, store: Store, clock: Clock, service: Service) -> None:
        self._store = store
        self._clock = clock
        self._service = service
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        if service.supervisor:
            registry.register(_Workers(service.supervisor))
        self._gauges = {
            name: prometheus.Gauge(f"handrail_{name}", means, registry=registry) for name, means in _GAUGES.items()
        }
        self._times = _TakeoverTimes()
        registry.register(self._times)
        self._runs = prometheus.Gauge("handrail_runs", "Runs in each state", ["state"], registry=registry)
        self._requests = prometheus.Counter(
            "handrail_api_requests", "Requests to /v1", ["operation", "status"], registry=registry
        )

    def count_request(self, operation: str, status: int) -> None:
        self._requests.labels(operation, status).inc()

    async def respond(self, _: web.Request) -> web.Response:
        problems, unreachable = await self._service.health()
        self._gauges["healthy"].set(not problems)
        self._gauges["chats_unreachable"].set(unreachable)
        with suppress(StorageError):  # `healthy` says so
            await self._store.read(self._count)
            backlog = await self._service.backlog()
            self._gauges["urgent_messages_unsent"].set(backlog.urgent)
            self._gauges["oldest_urgent_unsent_seconds"].set(backlog.oldest_urgent_seconds)
            self._gauges["chats_waiting"].set(backlog.chats)
        page = prometheus.generate_latest(self._registry)
        return web.Response(body=page, headers={"Content-Type": prometheus.CONTENT_TYPE_PLAIN_0_0_4})

    def _count(self, tx: Tx) -> None:
        by_state, (unsent, oldest) = totals.runs_by_state(tx), totals.unsent(tx)
        for state in State:
            self._runs.labels(state).set(by_state.get(state, 0))
        self._gauges["chats_refusing"].set(failed_posts.count_chats_since(tx, self._clock.now() - DAY))
        self._gauges["reviews_open"].set(totals.open_reviews(tx))
        self._gauges["actions_unknown"].set(totals.unknown_actions(tx))
        self._gauges["resource_waiters"].set(totals.waiting_for_resources(tx))
        self._gauges["notices_unrelayed"].set(notices.unrelayed(tx)[0])
        self._gauges["cards_stale"].set(cards.count_stale(tx))
        self._gauges["messages_unsent"].set(unsent)
        self._gauges["oldest_unsent_seconds"].set(self._clock.now() - oldest if oldest else 0)
        waits = {"unclaimed": takeovers.unclaimed(tx), "unanswered": takeovers.unanswered(tx)}
        for name, (count, since) in waits.items():
            self._gauges[f"takeovers_{name}"].set(count)
            self._gauges[f"oldest_{name}_seconds"].set(self._clock.now() - since if since else 0)
        self._times.read(tx)
