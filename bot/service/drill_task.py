"""Every service has this task, so that a drill can run beside it. It is not offered in chat."""

from handrail.bot.wording.catalogue import Words
from handrail.runtime.app import App, tasks_of
from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.run import Run
from handrail.runtime.task import Task

NAME = "handrail_drill"


def drill_tasks(language: str) -> dict[str, Task]:
    app, words = App(), Words(language, 0)

    async def write_nothing(action: Action) -> None:
        if action.attempt == 1:
            raise TimeoutError(words("drill.no_answer"))

    @app.task(words("drill.goal"), options=words("drill.option"))
    async def handrail_drill(run: Run) -> None:
        run.plan("write")
        await run.act("write", write_nothing)

    return tasks_of(app)
