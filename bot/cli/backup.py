"""`handrail backup` writes the database and its files to one zip."""

from pathlib import Path

from handrail.bot.maintenance.backups import back_up
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings


def run_backup(settings: Settings, file: Path) -> None:
    written, count, faults = back_up(settings.records, file)
    print(f"Wrote {written}: the database and {count} stored files. The settings and tasks are not in it.")
    if faults:
        raise SetupError("\n".join(["These were left out. Put them back from an earlier backup:", *faults]))
