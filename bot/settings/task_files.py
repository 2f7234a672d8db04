"""Loads the files or modules named in `tasks`."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.bot.settings.task_sources import keeping_environment, keeping_sources, pinned_module_at
from handrail.runtime.app import App, tasks_of
from handrail.runtime.task import Task


@keeping_environment()
def load_tasks(settings: Settings) -> dict[str, Task]:
    tasks: dict[str, Task] = {}
    is_optional = settings.agent and "tasks" not in settings.model_fields_set
    if is_optional and not _exists(settings.folder / settings.tasks[0]):
        return tasks
    for source in dict.fromkeys(settings.tasks):
        app = getattr(_load(source, settings.folder), "app", None)
        if not isinstance(app, App):
            raise SetupError(f"{source} defines no `app`. Add `app = App()`, and put @app.task on each task.")
        for name, task in tasks_of(app).items():
            if tasks.setdefault(name, task) is not task:
                raise SetupError(f"There are two tasks named {name}, the second in {source}. Rename one.")
    if len(defaults := [task.name for task in tasks.values() if task.free_text]) > 1:
        raise SetupError(f"{' and '.join(defaults)} have default=True. Only one can take free text.")
    return tasks


def _load(source: str, folder: Path) -> ModuleType:
    path = folder / Path(source).expanduser() if source.endswith(".py") else None
    if path and not _exists(path):
        raise SetupError(
            f"There is no task file {path}. Create it, or set `tasks` in handrail.toml; for scripts alone, to []. "
            "To set up a folder: handrail init. To try the built-in tasks: handrail demo"
        )
    # The file's folder goes on the path so that it can import its neighbours. It goes last so as not to shadow ours.
    if (search := str(path.parent if path else folder)) not in sys.path:
        sys.path.append(search)
    try:
        with keeping_sources():
            return _import_file(path) if path else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
        raise SetupError(f"Cannot load the tasks in {source}{where}: {type(error).__name__}: {error}") from error


def _exists(path: Path) -> bool:
    return path.is_file() or bool(pinned_module_at(path))


def _import_file(path: Path) -> ModuleType:
    if name := pinned_module_at(path):
        return importlib.import_module(name)
    # Use the file's own module name if `import` would find it, so that a neighbour importing it gets the same `app`.
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if found and found.origin and Path(found.origin).resolve() == path.resolve():
        return importlib.import_module(path.stem)
    spec = importlib.util.spec_from_file_location(f"_handrail_tasks_{len(sys.modules)}", path)
    assert spec and spec.loader, "every .py path has a source loader"
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
