"""Keeps the source of the task files as it was loaded, so that a worker which starts later runs the same code.

Otherwise a worker's crash would deploy whatever was on the disk, even half an edit, and the worker would disagree with
its parent about each task's inputs and version. Installed packages are not kept.

The environment from before the loading is kept too, since a task file that changes it, as by `os.environ.pop` or
`os.chdir`, may fail when it does so again.
"""

import linecache
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import NamedTuple


class Source(NamedTuple):
    path: str
    text: bytes


class Environment(NamedTuple):
    """Each is None unless loading has changed it."""

    variables: dict[str, str] | None = None
    folder: str | None = None


Sources = dict[str, Source]
"""By the name of the module."""

_loaded: Sources = {}
_pinned: Sources = {}
_before = Environment()


def as_loaded() -> Sources:
    return dict(_loaded)


def environment_before_loading() -> Environment:
    return _before


@contextmanager
def keeping_environment() -> Iterator[None]:
    global _before
    before = _environment()
    yield
    variables, folder = _environment()
    _before = Environment(
        before.variables if before.variables != variables else None, before.folder if before.folder != folder else None
    )


def _environment() -> Environment:
    try:
        return Environment(dict(os.environ), os.getcwd())
    except FileNotFoundError:  # the current folder has been deleted
        return Environment(dict(os.environ))


@contextmanager
def keeping_sources() -> Iterator[None]:
    """Keeps the source of the user's own modules that the block imports."""
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        spec = _spec_of(sys.modules[name])
        if spec and spec.name == name and isinstance(spec.loader, SourceFileLoader) and _is_the_users(spec):
            with suppress(OSError):
                _loaded[name] = Source(spec.loader.path, spec.loader.get_data(spec.loader.path))


def pin(sources: Sources) -> None:
    """Makes these modules import, and show in tracebacks, as they were."""
    _pinned.update(sources)
    sys.meta_path.insert(0, _PinnedFinder())
    for path, text in sources.values():
        lines = [f"{line}\n" for line in decode_source(text).removesuffix("\n").split("\n")]
        linecache.cache[path] = (len(text), None, lines, path)  # with no time, it is never read again


def pinned_module_at(path: Path) -> str | None:
    return next((name for name, source in _pinned.items() if Path(source.path).resolve() == path.resolve()), None)


def _spec_of(module: object) -> ModuleSpec | None:
    """Asking a lazy module for an attribute in the usual way would import it."""
    with suppress(AttributeError):
        spec = object.__getattribute__(module, "__spec__")
        return spec if isinstance(spec, ModuleSpec) else None
    return None


def _is_the_users(spec: ModuleSpec) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(Path(spec.origin or "").parts)
    is_standard = Path(spec.origin or "").is_relative_to(Path(linecache.__file__).parent)
    return not (is_installed or is_standard or spec.name.partition(".")[0] == "handrail")


class _PinnedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compile(_pinned[self.name].text, self.path, "exec", dont_inherit=True)


class _PinnedFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (source := _pinned.get(name)):
            return None
        return spec_from_file_location(name, source.path, loader=_PinnedLoader(name, source.path))
