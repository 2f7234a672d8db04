"""Every chat command by its verb, collected from the modules in `commands/`."""

from importlib import import_module
from pkgutil import iter_modules

from handrail.bot.conversation import commands
from handrail.bot.conversation.spec import CommandSpec


def find_commands() -> dict[str, CommandSpec]:
    found: dict[str, CommandSpec] = {}
    for module in iter_modules(commands.__path__, f"{commands.__name__}."):
        for spec in getattr(import_module(module.name), "COMMANDS", ()):
            if found.setdefault(spec.verb, spec) is not spec:
                raise ValueError(f"{module.name} declares the command {spec.verb!r}, which exists already.")
    return found


COMMANDS = find_commands()
