"""The public surface as lines of text. To rewrite surface.txt: python -m tests.system.compatibility.surface

Annotations are left out, since each version of Python prints them differently.
"""

import asyncio
import dataclasses
import dis
import inspect
from enum import Enum
from functools import cached_property
from pathlib import Path, PurePath
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel

import handrail
import handrail.checks
import handrail.testing
from handrail.adapters.slack.platform import PLATFORM, Slack
from handrail.bot.cli.commands import cli
from handrail.bot.service.http import application
from handrail.bot.settings.schema import Http, Settings

PINNED = Path(__file__).with_name("surface.txt")
REWRITE = "python -m tests.system.compatibility.surface"
MADE_BY_HANDRAIL = (handrail.Run, handrail.Runtime)
"""Their constructors are not public."""
RESULTS = (
    handrail.Approval,
    handrail.Event,
    handrail.Outcome,
    handrail.ScheduleStatus,
    handrail.ShellResult,
    handrail.Summary,
)
"""Exported only for annotations. Users read them and never make one, so they are pinned as records."""
PROTOCOLS = ("__aenter__", "__aexit__", "__bool__", "__call__", "__fspath__", "__getitem__", "__iter__", "__len__")


def plain(value):
    """A default as text, or `...` if its repr could vary."""
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, PurePath):
        return repr(str(value))
    if isinstance(value, type):
        return value.__name__
    is_simple = isinstance(value, str | bytes | int | float | None)
    is_a_simple_list = isinstance(value, list | tuple) and all(isinstance(item, str | int) for item in value)
    return repr(value) if is_simple or is_a_simple_list or value == {} else "..."


class Verbatim(str):
    __repr__ = str.__str__


def signature(function):
    parameters = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else Verbatim(plain(each.default))
        )
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"{inspect.Signature(parameters)}{' async' * inspect.iscoroutinefunction(function)}"


def within(annotation):
    """It and all that it is made of."""
    yield annotation
    for part in (get_origin(annotation), *get_args(annotation)):
        if part is not None:
            yield from within(part)


def is_ours(kind):
    return inspect.isclass(kind) and not get_origin(kind) and kind.__module__.startswith("handrail.")


def choices(annotation):
    values = [value for part in within(annotation) if get_origin(part) is Literal for value in get_args(part)]
    return f" in {sorted(map(str, values))}" * bool(values)


def default_of(field):
    if field.is_required():
        return ""
    return f" = {'...' if field.default_factory else plain(field.default)}"


def members(kind):
    """Each public name, what follows it in its line, and the annotation of what it gives."""
    if issubclass(kind, Enum):
        yield from ((member.name, f" = {member.value!r}", None) for member in kind)
    elif issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield name, default_of(field) + choices(field.annotation), field.annotation
    elif dataclasses.is_dataclass(kind):
        yield from ((field.name, "", field.type) for field in dataclasses.fields(kind))
    elif issubclass(kind, tuple):
        yield from ((name, "", annotation) for name, annotation in kind.__annotations__.items())
    elif inspect.isfunction(kind.__init__):
        stored = [step.argval for step in dis.get_instructions(kind.__init__) if step.opname == "STORE_ATTR"]
        yield from ((name, "", None) for name in stored)
    for name, member in {name: it for base in kind.__mro__[::-1] for name, it in vars(base).items()}.items():
        is_attribute = isinstance(member, property | cached_property)
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if isinstance(member, classmethod | staticmethod):
            function = getattr(kind, name)
        if inspect.isroutine(function) and str(getattr(function, "__module__", "")).startswith("handrail."):
            validators = getattr(kind, "__pydantic_decorators__", None)
            if not (validators and name in validators.field_validators | validators.model_validators):
                yield name, "" if is_attribute else signature(function), function.__annotations__.get("return")


def heading(name, kind, *, is_made_by_users):
    if issubclass(kind, BaseException):
        name += f" < {', '.join(base.__name__ for base in kind.__bases__)}"
    has_constructor = is_made_by_users and inspect.isfunction(kind.__init__) and not issubclass(kind, BaseModel)
    return f"{name} {signature(kind.__init__)}" if has_constructor else name


def python_lines():
    """The exports, and as `record` the types that are reached through them, such as that of `status.waiting_for`."""
    modules = (handrail, handrail.checks, handrail.testing)
    names = {getattr(module, name): f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    yield from (f"python {names[kind]}" for kind in RESULTS)
    names |= {kind: kind.__name__ for kind in RESULTS}
    exported, pending = set(names) - set(RESULTS), list(names)
    for thing in pending:
        if not inspect.isclass(thing):
            yield f"python {names[thing]}{signature(thing)}"
            continue
        prefix = f"{'python' if thing in exported else 'record'} {names[thing]}"
        yield heading(prefix, thing, is_made_by_users=thing in exported and thing not in MADE_BY_HANDRAIL)
        for name, rest, annotation in members(thing):
            if name.startswith("_") and name not in PROTOCOLS:
                continue
            if thing not in exported and rest.startswith("("):  # a record's methods are for Handrail itself
                continue
            yield f"{prefix}.{name}{rest}"
            for kind in filter(is_ours, within(annotation)):
                if kind not in names:
                    names[kind] = kind.__name__
                    pending.append(kind)


def command_lines(command, path):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    words = [each.name.upper() + "..." * (each.nargs == -1) for each in arguments]
    yield " ".join(
        [path, *(word if each.required else f"[{word}]" for each, word in zip(arguments, words, strict=True))]
    )
    for option in (each for each in command.params if each not in arguments):
        takes = "" if option.is_flag else " VALUE" + "..." * option.multiple
        default = " (required)" if option.required else f" = {plain(option.default)}"
        yield f"{path} {'|'.join(option.opts + option.secondary_opts)}{takes}{default}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_lines(subcommand, f"{path} {name}")


async def route_lines():
    # Not validated, so that the environment's own settings are never read. Nothing connects or listens.
    slack = Slack(bot_token="xoxb-unused", signing_secret="unused", api_url="http://127.0.0.1/")
    settings = Settings.model_construct(slack=slack, http=Http())
    async with handrail.testing.Chat(handrail.App()) as chat:
        adapter = PLATFORM.open(slack, chat.clock.now, chat.clock.sleep)
        site = application(chat._store, chat.clock, chat._service, settings, adapter.routes())
        await adapter.close()
    return [
        f"http {route.method} {route.resource.canonical}" for route in site.router.routes() if route.method != "HEAD"
    ]


def settings_lines(model, prefix=""):
    for name, field in model.model_fields.items():
        parts = list(within(field.annotation))
        key = prefix + name + ".*" * (dict in parts)
        if sections := [part for part in parts if is_ours(part) and issubclass(part, BaseModel)]:
            yield from settings_lines(sections[0], f"{key}.")
        else:
            yield f"setting {key}{default_of(field)}{choices(field.annotation)}"


async def surface():
    commands = command_lines(typer.main.get_command(cli), "command handrail")
    return sorted({*python_lines(), *commands, *await route_lines(), *settings_lines(Settings)})


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in asyncio.run(surface())), encoding="utf-8")
