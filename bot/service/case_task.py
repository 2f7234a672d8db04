"""Every service has this task, for someone who asks for a person and has no run. It is not offered in chat."""

from handrail.bot.locales import LANGUAGES
from handrail.bot.wording.catalogue import catalogue
from handrail.runtime.app import App, tasks_of
from handrail.runtime.run import Run
from handrail.runtime.task import CASE_TASK, Task, Translation


def case_tasks(language: str) -> dict[str, Task]:
    app = App()

    @app.task(catalogue(language)["case.goal"], guests=True)
    async def handrail_case(run: Run, text: str) -> None:
        """The run is held from its start, so it comes here only when an operator hands it back, which ends it."""

    tasks = tasks_of(app)
    tasks[CASE_TASK].translations = {each: Translation(catalogue(each)["case.goal"], "") for each in LANGUAGES}
    return tasks
