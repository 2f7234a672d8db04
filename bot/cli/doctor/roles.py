"""Checks that someone holds each role that the tasks and the open reviews ask for."""

from collections.abc import Iterable, Iterator, Mapping

from handrail.adapters.messages import Place
from handrail.adapters.shared.findings import Finding
from handrail.bot.access.people import People
from handrail.bot.access.required_roles import RequiredRole, required_roles
from handrail.bot.settings.schema import Settings
from handrail.runtime.ids import run_name
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER
from handrail.runtime.task import Task
from handrail.storage.records.reviews import Review


def check(
    settings: Settings, people: People, tasks: Mapping[str, Task], reviews: Iterable[Review]
) -> Iterator[Finding]:
    if not settings.platforms:
        return
    if operators := people.holders_of(OPERATOR):
        yield Finding("ok", f"Operators: {', '.join(operators)}.")
    else:
        needed = "answer a guest who needs a person" if settings.guests else "take a run over or to let people in"
        yield Finding("warning", f"There is no operator to {needed}. Run: handrail pair")
    if settings.guests and OPERATOR not in people.channels:
        cause = "The operators have no channel, so each gets every guest's case in private, and they share no thread."
        yield Finding("warning", f"{cause} In a shared chat, an operator can send: channel operator")
    if (second := settings.takeover.escalate_to) and not people.able_to_approve(second):
        yield Finding("warning", f"Takeovers escalate to {second}, and nobody has that role. {_how(second)}")
    for account in [*people.holders_of(MEMBER), *people.channels.values()]:
        if (platform := Place(account).platform) not in settings.platforms:
            yield Finding(
                "warning", f"{account} is on {platform}, which is not set up. Add [{platform}], or remove it."
            )
    wanted = list(required_roles(tasks))
    if (agent := settings.agent) and agent.mcp and agent.approver != REQUESTER:
        wanted.append(RequiredRole("assistant", "agent", agent.approver, allow_self=agent.allow_self))
    yield from filter(None, (_of_task(each, people) for each in dict.fromkeys(wanted)))
    for review in reviews:
        able = {people.person_of(each) for role in review.roles for each in people.able_to_approve(role, review.barred)}
        if review.role != REQUESTER and len(able) < review.quorum:
            stuck = f"{run_name(review.run_id)} is waiting for the review “{review.name}”, which too few can approve."
            yield Finding("error", f"{stuck} {_how(review.role)}")


def _of_task(wanted: RequiredRole, people: People) -> Finding | None:
    task, role = wanted.task, wanted.role
    if role is None:
        asker = "escalate_to" if wanted.call == "escalation" else f"run.{wanted.call}"
        return Finding("warning", f"Could not check who is asked by {task}'s {asker}: its role is computed.")
    count = len(people.able_to_approve(role))
    if wanted.call == "start":
        is_stuck = not count and role != MEMBER
        return Finding("warning", f"Nobody in chat may start {task}. {_how(role)}") if is_stuck else None
    if wanted.call == "escalation" and not count:
        return Finding("error", f"A review of {task} escalates to {role}, and nobody has that role. {_how(role)}")
    if count < wanted.quorum:
        return Finding(
            "error", f"{task} needs {wanted.quorum} in {role} to answer or approve, and there are {count}. {_how(role)}"
        )
    if count == wanted.quorum and not wanted.allow_self:
        cause = (
            f"A review of {task} cannot be approved if someone in {role} starts it, since the requester does not count."
        )
        is_everyone = count == len(people.able_to_approve(MEMBER))
        return Finding("error" if is_everyone else "warning", f"{cause} {_how(role)}")
    return None


def _how(role: str) -> str:
    return f"An operator can send: grant PERSON {role}"
