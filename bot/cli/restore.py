"""`handrail restore` makes the database from a backup."""

from pathlib import Path

from handrail.bot.maintenance.backups import restore
from handrail.bot.settings.schema import Settings


def run_restore(settings: Settings, file: Path, is_latest: bool) -> None:
    held = restore(file, database := settings.records, is_latest=is_latest)
    print(f"Restored {database}." + f" At the next start, {held} unfinished runs go to the operators." * bool(held))
    if not is_latest:
        print("Any schedule is paused. Check what it did after the backup, then send the bot: unpause NAME")
