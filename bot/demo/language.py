"""The demo in each language. A run keeps to the language of its goal, so that its replay asks for the same things."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any

from handrail.bot import locales
from handrail.bot.wording import catalogue
from handrail.runtime.app import App, tasks_of
from handrail.runtime.run import Run, goal_of
from handrail.runtime.task import Translation

TaskFunction = Callable[..., Awaitable[Any]]

_language = ContextVar("language", default=locales.DEFAULT)


def demo_task(app: App, **options: Any) -> Callable[[TaskFunction], None]:
    """Declares a task whose goal and summary are in the messages, under the name of its function."""

    def declare(function: TaskFunction) -> None:
        name = function.__name__
        translations = {
            language: Translation(
                *(catalogue.catalogue(language)[f"demo_{part}.{name}"] for part in ("goal", "summary"))
            )
            for language in locales.LANGUAGES
        }

        @wraps(function)
        async def in_its_language(run: Run, **inputs: Any) -> Any:
            openings = {language: each.goal.partition("{")[0] for language, each in translations.items()}
            fitting = (language for language, opening in openings.items() if goal_of(run).startswith(opening))
            _language.set(next(fitting, locales.DEFAULT))
            return await function(run, **inputs)

        app.task(translations[locales.DEFAULT].goal, **options)(in_its_language)
        task = tasks_of(app)[name]
        task.translations, task.summary = translations, translations[locales.DEFAULT].summary

    return declare


def set_default_language(app: App, language: str) -> None:
    """Sets the language of the runs that are started in no particular one."""
    for task in tasks_of(app).values():
        task.goal, task.summary = task.translations[language].goal, task.translations[language].summary


def translate_names() -> None:
    """Has this process show the demo's steps, fields and role in each reader's language. The records keep English."""
    english = catalogue.catalogue(locales.DEFAULT)
    catalogue.TRANSLATED_NAMES.update({name: key for key, name in english.items() if key.startswith("demo_name.")})
    catalogue.TRANSLATED_ROLES.add("finance")


def words() -> catalogue.Words:
    """Returns the words of the run whose task or step is calling."""
    return catalogue.Words(_language.get(), 0)


def message(key: str, /, **values: Any) -> str:
    return words()(key, **values)


def samples(name: str, default: Path) -> Path:
    """Returns the folder of sample files in the run's language, if it has one."""
    translated = locales.FOLDER / _language.get() / "demo" / name
    return translated if translated.is_dir() else default
