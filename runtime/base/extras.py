"""The command that installs one of Handrail's extras, for the errors that say one is missing."""

import shlex
import sys
from importlib.metadata import PackageNotFoundError, requires
from importlib.util import find_spec
from pathlib import Path
from shutil import which


def install_command(extra: str) -> str:
    """Return a shell command that installs the extra for this interpreter, whichever folder it is run in.

    Handrail is not on PyPI, so `handrail[extra]` could fetch someone else's package. The wheel or repository that it
    came from may be gone, or need credentials. The command therefore names the extra's own requirements.
    """
    try:
        declared = (line.partition(";") for line in requires("handrail") or [])
        wanted = [name.strip() for name, _, marker in declared if marker.strip() == f'extra == "{extra}"']
    except PackageNotFoundError:
        wanted = []
    # A checkout that was never installed has no metadata, so pip must read its pyproject.toml.
    arguments = shlex.join(wanted or ["-e", f"{Path(__file__).resolve().parents[2]}[{extra}]"])
    python = shlex.quote(sys.executable)
    if find_spec("pip"):
        return f"{python} -m pip install {arguments}"
    if which("uv"):
        return f"uv pip install --python {python} {arguments}"
    return f"{python} -m ensurepip && {python} -m pip install {arguments}"
