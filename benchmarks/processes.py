"""What a service costs, counting its worker and whatever else it has started. It needs Linux."""

import os
from pathlib import Path


def family(pid: int) -> list[Path]:
    """Gives the folders in /proc of the process and its descendants."""
    parents = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            parents[int(folder.name)] = int(_status(folder)[1])
        except OSError:  # it has just ended
            continue
    found = [pid]
    for each in found:
        found += [child for child, parent in parents.items() if parent == each]
    return [Path(f"/proc/{each}") for each in found]


def cpu_seconds(pid: int) -> float:
    return sum(int(ticks) for folder in family(pid) for ticks in _status(folder)[11:13]) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(pid: int) -> float:
    """Pages that the processes share, such as Python's own code, count once for each."""
    pages = sum(int((folder / "statm").read_text().split()[1]) for folder in family(pid))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def _status(folder: Path) -> list[str]:
    return (folder / "stat").read_text().rpartition(")")[2].split()
