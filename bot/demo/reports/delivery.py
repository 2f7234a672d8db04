"""Copying the approved files to a folder, which appears whole or not at all."""

import os
from pathlib import Path

from handrail.bot.demo.language import message
from handrail.runtime.calls import builtin_checks
from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.calls.evidence import Evidence
from handrail.runtime.errors import NotApplied
from handrail.runtime.values.files import File


class Deliveries:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def deliver(self, action: Action, label: str, *files: File) -> str:
        draft = self.folder / f".{label}.partial"
        try:
            draft.mkdir(parents=True, exist_ok=True)
            for file in files:
                with (draft / file.name).open("wb") as copy:
                    copy.write(file.read())
                    copy.flush()
                    os.fsync(copy.fileno())
            draft.rename(self.folder / label)  # refused if an earlier delivery is there
        except OSError as error:
            cause = message("demo_report.cannot_write", folder=self.folder / label, cause=error.strerror)
            raise NotApplied(cause, retry=False) from None
        return label

    def find(self, action: Action, label: str, *files: File) -> str | None:
        return label if (self.folder / label).is_dir() else None

    def match(self, label: str, *files: File) -> Evidence:
        for file in files:
            builtin_checks.file(self.folder / label / file.name, sha256=file.sha256)
        return Evidence(message("demo_report.copies_match", count=len(files)))
