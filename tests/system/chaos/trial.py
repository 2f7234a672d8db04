"""One trial: people at work while things go wrong, then a quiet time in which everything must come to its end."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from tests.support.chats import NO_GUEST_LIMITS
from tests.support.fakes.models import DROP, Call, FakeProvider
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.system.chaos import judge
from tests.system.chaos.guests import Guests, Visit
from tests.system.chaos.people import APPROVER, OPERATOR, People
from tests.system.chaos.shipments import WEBHOOK, Shipments
from tests.system.chaos.shop import Shop

JOBS_AT_ONCE, SHIPMENTS_AT_ONCE, VISITS_AT_ONCE = 18, 8, 8
MOST_EXTRA_CRASHES = 15
LONGEST_RESPITE = 20


@dataclass
class Findings:
    faults: Counter = field(default_factory=Counter)
    jobs: list = field(default_factory=list)
    payments: int = 0
    reversals: int = 0
    events: int = 0
    violations: list = field(default_factory=list)
    """Each a kind, a job or None, and the details."""

    @property
    def visits(self):
        return [job for job in self.jobs if isinstance(job, Visit)]

    @property
    def relayed(self):
        return [message for visit in self.visits for message in visit.from_guest + visit.from_operator]

    def __str__(self):
        found = Counter(kind for kind, _, _ in self.violations)
        lines = [
            f"{kind}: {f'job {job.number}, {job.run}: ' if job else ''}{details}"
            for kind, job, details in self.violations[:20]
        ]
        lines.append("Faults: " + ", ".join(f"{count} {name}" for name, count in self.faults.most_common()))
        halts = sum(bool(job.halt and job.halt.complete_at < job.halt.lifted_at) for job in self.jobs)
        lines.append(f"{len(self.jobs)} runs, {halts} stops and takeovers, {self.payments} payments")
        undone = sum("olled back" in job.ending for job in self.jobs)
        lines.append(f"{self.events} events awaited, and {undone} runs rolled back with {self.reversals} reversals")
        lines.append(f"{sum(map(judge.met_the_crash_limit, self.jobs))} runs met the limit on crashes of the service")
        cases, files = sum(visit.is_a_case for visit in self.visits), sum(each.has_a_file for each in self.relayed)
        lines.append(
            f"Of those runs, guests had {cases} cases and {len(self.visits) - cases} refunds, with {len(self.relayed)} "
            f"relayed messages, {files} files and {sum(map(judge.labelled_repeats, self.visits))} labelled repeats"
        )
        return "\n".join(lines + [f"{found[kind]:>4} × {kind}" for kind in judge.KINDS])


def _clerk(asked):
    job = {"job": int(asked.said[0])}
    return [Call("get_order", job), Call("pay_back", job | {"amount": 40}), "Paid."][min(len(asked.results), 2)]


async def run_trial(site, *, crashes, seed, patience=90, paid_in_silence=0, goes_on=lambda done, findings: True):
    """The seed fixes the choices, and not the timing. `patience` is the most seconds for the quiet time.

    The crashes go on until the shop has left `paid_in_silence` payments unanswered: on a slow host, a few crashes can
    be over before the first payment. Before every tenth crash, `goes_on` sees the findings and may end the crashes.
    """
    random, findings, model = Random(seed), Findings(), FakeProvider()
    model.script = _clerk
    async with FakeSlack() as slack, FakeTelegram() as telegram, Shop(Random(seed + 1)) as shop, model:
        people = People(Random(seed + 2), slack, telegram, shop, site.longest_freeze)
        guests = Guests(Random(seed + 4), people, slack, telegram, shop)
        shipments = Shipments(Random(seed + 5), people, telegram, shop, site)
        most_jobs = 200 + crashes * site.jobs_per_crash  # each needs a member, and every member slows every start
        members = people.members(most_jobs)
        slack.join(slack.group(1), APPROVER)
        telegram.join(telegram.group(1), OPERATOR)
        site.environment |= {"CHAOS_SHOP": shop.url, "CHAOS_MODEL": model.settings()["base_url"]}
        site.configure(
            slack=slack.settings(),
            telegram=telegram.settings(),
            roles={"member": members, "finance": [slack.person(APPROVER)], "operator": [telegram.person(OPERATOR)]},
            channels={"finance": slack.group(1), "operator": telegram.group(1)},
            limits={"messages_per_minute": 100_000},
            guests={"platforms": ["slack", "telegram"]} | NO_GUEST_LIMITS,
            http={"listen": "127.0.0.1:0"},
            **{"webhooks.scan": WEBHOOK},
        )
        is_stormy, faults = True, site.faults | _faults_of(slack, telegram, model, people)

        async def keep_working(work):
            while is_stormy and len(people.jobs) < most_jobs:
                await work()

        async def keep_failing(random):
            while is_stormy:
                [fault] = random.choices(list(faults), list(faults.values()))
                await fault(random)
                findings.faults[fault.__name__.replace("_", " ")] += 1
                await asyncio.sleep(random.uniform(0, 1))

        async with site, asyncio.TaskGroup() as group:
            reading = group.create_task(people.read_the_chats())
            work = [people.do_a_job] * JOBS_AT_ONCE + [guests.visit] * VISITS_AT_ONCE
            work += [shipments.ship] * SHIPMENTS_AT_ONCE
            working = [group.create_task(keep_working(each)) for each in work]
            failing = group.create_task(keep_failing(Random(seed + 3)))
            for done in range(crashes + MOST_EXTRA_CRASHES):
                if done >= crashes and shop.paid_in_silence >= paid_in_silence:
                    break
                if done % 10 == 0:
                    _judged(findings, people, shop, site)
                    if not goes_on(done, findings):
                        break
                if done >= crashes:  # a host that is this slow gets nothing done between crashes that come so fast
                    await shop.next_silent_payment(LONGEST_RESPITE)
                if fault := await site.between_crashes(random):
                    findings.faults[fault] += 1
                findings.faults[await site.crash(random)] += 1
            is_stormy, shop.fault_rate = False, 0
            await failing
            for each in (slack, telegram):
                each.heal()
            await site.heal()
            deadline = time.monotonic() + patience
            while _judged(findings, people, shop, site) and time.monotonic() < deadline:
                await asyncio.sleep(0.5)
            for task in (reading, *working):
                task.cancel()
        findings.violations += [(judge.OUTLIVED, None, f"it was left by {service}") for service in site.survivors]
    return findings


def _judged(findings, people, shop, site):
    """Whether anything is amiss that time may yet put right."""
    findings.jobs = people.jobs
    findings.payments, findings.reversals, findings.events = (
        sum(map(len, records.values())) for records in (shop.payments, shop.reversals, shop.scans)
    )
    findings.violations = [
        (kind, job, details)
        for job in people.jobs
        for kind, details in (*judge.violations(job, shop), *judge.violations_after_kills(job, shop, site.deaths))
    ]
    return any(kind in judge.MAY_MEND for kind, _, _ in findings.violations)


def _faults_of(slack, telegram, model, people):
    async def throttling(random):
        random.choice([slack, telegram]).fail(429, random.randint(1, 3))

    async def server_error(random):
        random.choice([slack, telegram]).fail(random.choice([500, 502, 503]), 2, methods=random.choice([None, "all"]))

    async def lost_response(random):
        random.choice([slack, telegram]).fail("drop", methods=random.choice([None, "all"]))

    async def dropped_socket(random):
        await slack.drop_socket()

    async def repeated_delivery(random):
        for fake, said in random.sample(people.said[-40:], min(len(people.said), 4)):
            await fake.redeliver(said)

    async def reordered_deliveries(random):
        slack.reorder(random)  # Telegram numbers its updates, and gives them in that order

    async def failing_guests_chats(random):
        """Or a reply would nearly always arrive before its report could, whatever the report said."""
        for visit in [job for job in people.jobs if isinstance(job, Visit) and not job.ending]:
            visit.fake.fail(503, chat=visit.chat)

    async def cut_model_stream(random):
        model.faults[:] = [DROP]

    kinds = (throttling, server_error, lost_response, dropped_socket, repeated_delivery, reordered_deliveries)
    return dict.fromkeys(kinds, 3) | {cut_model_stream: 1, failing_guests_chats: 2}
