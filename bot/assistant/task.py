"""The assistant as a task. pydantic-ai is imported only by the process that runs it."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Agent, Settings
from handrail.runtime.app import App, tasks_of
from handrail.runtime.base.clock import Clock
from handrail.runtime.base.extras import install_command
from handrail.runtime.budget import Budget
from handrail.runtime.run import Run, calls_of
from handrail.runtime.task import Task, default_of
from handrail.storage.store import Store

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from handrail.bot.assistant.memory import Memory
    from handrail.runtime.agents.slow_starts import SlowStarts


class Assistant:
    def __init__(self, settings: Settings, section: Agent, tasks: Mapping[str, Task]) -> None:
        if theirs := default_of(tasks):
            raise SetupError(
                f"Both [agent] and the task {theirs.name} would take free text. Remove [agent], or default=True."
            )
        if "assistant" in tasks:
            raise SetupError("[agent] adds a task named assistant, and you have one too. Rename yours.")
        self._settings = settings
        self._section = section
        self._tasks = tasks

    def with_tasks(self) -> dict[str, Task]:
        app, section = App(), self._section
        budget = Budget(turns=section.turns, tokens=section.tokens, cost=section.cost)

        @app.task("{request}", default=True, started_by=section.started_by, budget=budget)
        async def assistant(run: Run, request: str) -> str:
            """A model answers it, or does it with its tools."""
            from handrail.bot.assistant import agent

            calls, model = calls_of(run), self._model
            return await agent.answer(calls, request, model, self._settings, section, self._tasks, self._slow_starts)

        return {**self._tasks, **tasks_of(app)}

    def memory(self, store: Store, clock: Clock) -> "Memory":
        """Raises `SetupError` now, and not at the first request, if the model cannot be used."""
        model = self._model
        from handrail.bot.assistant.memory import Memory

        return Memory(store, clock, model, writes=self._section.summaries, stream=self._section.stream)

    def require_model(self) -> "Model":
        return self._model

    @cached_property
    def _slow_starts(self) -> "SlowStarts":
        from handrail.runtime.agents.slow_starts import SlowStarts

        return SlowStarts()

    @cached_property
    def _model(self) -> "Model":
        try:
            import handrail.runtime.agents  # noqa: F401
            from handrail.bot.assistant import agent, models  # noqa: F401  (slow, so not left to the first request)
        except ImportError as error:
            command = install_command("agent")
            raise SetupError(f"[agent] needs packages that are not installed. Install them: {command}") from error
        return models.open_model(self._section)
