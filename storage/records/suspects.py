"""What is stored about a run that was in a worker process when it died or froze."""

from dataclasses import dataclass

SHARED = 0
"""The group of the shared worker, which executes every run that is not isolated."""


@dataclass
class Suspect:
    run_id: int
    group_id: int = SHARED
    """The suspects of one group are isolated together, in a worker process of their own."""
    steps_used: int = 0
    """The run's count of steps at the latest fault. The two counts below start again once it has gone further."""
    faults: int = 0
    """How many workers have died or frozen with the run in them."""
    strikes: int = 0
    """In how many of those faults it was the only suspect."""
