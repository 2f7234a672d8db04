"""Keeps the result of each wrapped command in a file until the service has accepted it."""

import os
from pathlib import Path

from pydantic import BaseModel

from handrail.bot.scripts.transport import Transport
from handrail.runtime.scripts.messages import Exit, Start
from handrail.runtime.values.digests import digest_of
from handrail.storage import disk


class Result(BaseModel):
    start: Start
    run: str | None
    """It is None if the service has been unreachable since before the command began."""
    exit: Exit

    async def send(self, transport: Transport) -> str:
        """Report the exit, and return the run's id. Sending it again changes nothing."""
        return (await transport.report(self.run or (await transport.start(self.start)).id, self.exit)).id

    def keep(self, transport: Transport) -> Path:
        path = _folder(transport) / f"{self.start.key}.json"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(part := path.with_suffix(".part"), "w", encoding="utf-8") as file:
            file.write(self.model_dump_json())
            file.flush()
            disk.flush(file.fileno())
        return part.replace(path)


def kept_for(transport: Transport) -> list[Path]:
    return sorted(_folder(transport).glob("*.json"))


async def send_kept(transport: Transport, path: Path) -> str:
    run = await Result.model_validate_json(path.read_bytes()).send(transport)
    path.unlink(missing_ok=True)
    return run


def _folder(transport: Transport) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "handrail", "unsent", digest_of(transport.address)[:16])
