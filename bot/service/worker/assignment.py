"""What a worker process is told when it starts."""

import logging
from dataclasses import dataclass, field

from handrail.bot.settings.schema import Settings
from handrail.bot.settings.task_sources import Sources, as_loaded
from handrail.runtime.state.worker_faults import WorkerId


@dataclass(frozen=True)
class Assignment:
    """It is pickled. The worker reads neither settings nor tasks from the disk, where they may have changed."""

    settings: Settings
    worker: WorkerId = field(default_factory=WorkerId)
    sources: Sources = field(default_factory=as_loaded)
    log_level: str = field(default_factory=lambda: logging.getLevelName(logging.getLogger("handrail").level))
