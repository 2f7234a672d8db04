"""Results of wrapped commands that the service has not taken yet. Each is a file, until it has."""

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
    """None if the service has been out of reach all along."""
    exit: Exit

    async def send(self, line: Transport) -> str:
        """A repeat changes nothing. Returns the run."""
        return (await line.report(self.run or (await line.start(self.start)).id, self.exit)).id

    def keep(self, line: Transport) -> Path:
        path = _folder(line) / f"{self.start.key}.json"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(part := path.with_suffix(".part"), "w", encoding="utf-8") as file:
            file.write(self.model_dump_json())
            file.flush()
            disk.flush(file.fileno())
        return part.replace(path)


def kept_for(line: Transport) -> list[Path]:
    return sorted(_folder(line).glob("*.json"))


async def send_kept(line: Transport, path: Path) -> str:
    run = await Result.model_validate_json(path.read_bytes()).send(line)
    path.unlink(missing_ok=True)
    return run


def _folder(line: Transport) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "handrail", "unsent", digest_of(line.address)[:16])
