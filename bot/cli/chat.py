"""`handrail chat` and `handrail demo`: the bot in this terminal."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Console

from handrail.adapters.messages import TERMINAL, Card, Place, Upload
from handrail.adapters.terminal.adapter import TerminalAdapter
from handrail.adapters.terminal.prompt import Prompt
from handrail.adapters.terminal.rendering import Side, render
from handrail.bot.access.guest_view import runs_of
from handrail.bot.access.people import GUEST, People, local_person, playing
from handrail.bot.access.required_roles import required_roles
from handrail.bot.conversation.commands.sign_in import sign_in_link
from handrail.bot.conversation.text import name_among
from handrail.bot.locales import LANGUAGES, load
from handrail.bot.service.http import application, listening
from handrail.bot.service.interpreter import stop_on_signals
from handrail.bot.service.process import serving
from handrail.bot.service.service import Service
from handrail.bot.settings.schema import Guests, Settings
from handrail.bot.wording.catalogue import Words, clip, role_called
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.status import listing, run_card
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.base.threads import in_thread
from handrail.runtime.ids import run_name
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import summarise
from handrail.runtime.task import Task
from handrail.runtime.worker.locks import is_served
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.store import Store
from handrail.storage.tables import runs
from handrail.text import printable

PAUSE_BETWEEN_PIPED_LINES = 1.0
"""The longest wait. It lets a piped `answer` find its question, and a piped `status` catch a long run under way."""
MAX_RESHOWN = 10
MAX_AWAITED = 10_000

Script = Callable[[Store, Runtime, asyncio.Event], AbstractAsyncContextManager[asyncio.Event]]
"""It runs beside the chat. It sets the given event when the person may type, and its own event to end the chat."""
Hint = Callable[[Words, str, str], str]
"""What to try after a switch. It is given the role, and the name of a guest's run that the operators have, if any."""


def _keywords(key: str) -> list[str]:
    """Return the terminal's own words for something, in every language."""
    return [word for language in LANGUAGES for word in load(language, "language").get("terminal", {}).get(key, [])]


_SWITCH = re.compile(rf"\s*/?(?:{'|'.join(_keywords('switch_role'))})([\w-]+)(?:\s+([0-9]))?\s*", re.IGNORECASE)
_ATTACH = re.compile(rf'\s*/?(?:{"|".join(_keywords("attach"))})\s+(?:"([^"]+)"|(\S+))(.*)', re.IGNORECASE | re.DOTALL)


def _with_terminal_guests(settings: Settings, tasks: dict[str, Task]) -> Settings:
    """Lets a task for guests be tried before `[guests]` is set. It lets nobody in from a platform."""
    roles = {*settings.roles, *settings.channels, *(each.role for each in required_roles(tasks))}
    if settings.guests or GUEST in roles or not any(task.guests for task in tasks.values()):
        return settings
    return settings.model_copy(update={"guests": Guests.model_construct(platforms=[TERMINAL])})


class TerminalChat:
    def __init__(
        self, settings: Settings, tasks: dict[str, Task], *, is_practice: bool = False, hint: Hint | None = None
    ) -> None:
        """`is_practice` lets roles be switched even though a platform is set up."""
        self._may_switch_roles = is_practice or not settings.platforms
        self._settings = _with_terminal_guests(settings, tasks) if self._may_switch_roles else settings
        self._hint = hint
        self._guests: list[str] = []
        """The guests whose chats have been shown here, the latest to be played last."""
        self._tasks = tasks
        self._person = local_person()
        self._clock = SystemClock()
        self._console = Console()
        self._began = self._clock.now()
        self._awaited_chat: str | None = self._person
        """The chat whose runs are awaited after piped input. None means all, since no other process advances them."""
        self._may_type = asyncio.Event()
        self._store: Store
        self._service: Service

    async def run(
        self,
        *,
        greeting: str = "",
        with_platforms: bool = False,
        with_console: bool = False,
        script: Script | None = None,
    ) -> None:
        settings, stop = self._settings, stop_on_signals()
        commands = ["help", "tasks", "status", "runs", "history", "evidence", *(f"run {name} " for name in self._tasks)]
        prompt = Prompt(commands, _keywords("quit")) if sys.stdin.isatty() and sys.stdout.isatty() else None
        lines = self._without_missing_buttons(prompt.lines() if prompt else self._piped_lines())
        records = settings.records
        self._terminal = terminal = TerminalAdapter(
            self._person,
            self._with_files(self._without_switches(lines, prompt)),
            self._console,
            (records.path.parent if isinstance(records, SqliteFile) else settings.folder) / "handrail-files",
            prompt.show if prompt else lambda card: None,
        )
        terminal.side_of = self._side_of
        async with AsyncExitStack() as stack:
            self._store = store = await stack.enter_async_context(Store.open(records))
            refusal = f"Another terminal chat is open on {store.database}. Use that one, or close it first."
            await stack.enter_async_context(records.hold("chat", refusal=refusal))
            beside_serve = not with_platforms and (bool(settings.temporal) or is_served(store))
            if not (beside_serve or with_platforms):
                self._awaited_chat = None
            words = self._words()
            hints = [words("terminal.beside_serve") if beside_serve else "", words("terminal.hint") if prompt else ""]
            self._print(Card(body=paragraphs(greeting, hints)))
            await self._show_open_questions()
            if prompt:
                stack.enter_context(patch_stdout(raw=True))
            if with_platforms:
                self._service = await stack.enter_async_context(
                    serving(store, self._clock, settings, self._tasks, [terminal], own_chat=self._person)
                )
            else:
                self._service = Service(
                    store,
                    self._clock,
                    settings,
                    self._tasks,
                    [terminal],
                    advances_runs=not beside_serve,
                    own_chat=self._person,
                )
                await stack.enter_async_context(self._service.running())
            if with_console:
                await self._offer_console(stack)
            # With no keyboard, as under a process manager, the end of input is no reason to leave the platforms.
            endings = [stop] if with_platforms and not prompt else [stop, terminal.input_ended]
            if script:
                async with script(store, self._service.runtime, self._may_type) as over:
                    await self._service.until(over, *endings)
                return await self._service.finish_posting()
            self._may_type.set()
            await self._service.until(*endings)
            unfinished = await store.read(lambda tx: runs.recent(tx, live=True, limit=1))
            if prompt and unfinished and not beside_serve:
                self._print(Card(body=paragraphs(words("terminal.paused"))))

    async def _offer_console(self, stack: AsyncExitStack) -> None:
        store, service, now = self._store, self._service, self._clock.now()
        if not service.addresses:
            app = application(store, self._clock, service, self._settings, ())
            service.addresses = await stack.enter_async_context(listening("127.0.0.1:0", app))
        link = await store.write(lambda tx: sign_in_link(tx, service.console_url(), self._person, now))
        self._print(Card(body=paragraphs([self._words()("terminal.console"), link])))

    async def _without_missing_buttons(self, lines: AsyncIterator[str]) -> AsyncIterator[str]:
        async for line in lines:
            if not self._terminal.lacks_button(line):
                yield line
                continue
            key = "terminal.no_such_button" if (count := self._terminal.button_count) else "terminal.no_buttons"
            self._print(Card(body=paragraphs(self._words()(key, typed=line.strip(), count=count))))

    async def _with_files(self, lines: AsyncIterator[str]) -> AsyncIterator[str]:
        """`attach a.png Look` sends that file with those words. A sentence that only begins so stays as it is."""
        async for line in lines:
            match = _ATTACH.fullmatch(line)
            typed = match[1] or match[2] if match else ""
            if match and os.path.isfile(path := os.path.abspath(os.path.expanduser(typed))):
                self._terminal.attached = Upload(Path(path).name, os.path.getsize(path), path)
                yield match[3]
            elif re.search(r"/|\.\w", typed):
                self._print(Card(body=paragraphs(self._words()("terminal_guests.no_file", path=clip(typed, 200)))))
            else:
                yield line

    async def _without_switches(self, lines: AsyncIterator[str], prompt: Prompt | None) -> AsyncIterator[str]:
        """`as finance` makes the following lines come from someone in that role, so one person can try a review."""
        await self._may_type.wait()
        async for line in lines:
            if not (match := _SWITCH.fullmatch(line)):
                yield line
                continue
            self._print(Card(body=paragraphs(*await self._switch(role_called(match[1]) or match[1], match[2] or ""))))
            if prompt:
                prompt.set_speaker(self._guest_name(self._terminal.chat))

    async def _switch(self, role: str, number: str) -> list[str]:
        """Returns what to say of it. A guest has a chat of their own, and every role shares the terminal's."""
        words, terminal = self._words(), self._terminal
        if role.casefold() in _keywords("myself"):
            terminal.sender = terminal.chat = self._person
            return [words("terminal.yourself")]
        if not self._may_switch_roles:
            return [words("terminal.no_playing")]
        role = name_among(self._settings.roles, role) or role.casefold()
        if self._settings.guests and (role == GUEST or role in {*_keywords("guest")} - {*self._settings.roles}):
            terminal.sender = terminal.chat = guest = playing(self._person, GUEST, number)
            self._guests = [*(each for each in self._guests if each != guest), guest]
            hint = await self._hint_for(GUEST, guest)
            return [words("terminal_guests.playing"), hint or words("terminal_guests.how")]
        terminal.sender, terminal.chat = playing(self._person, role, number), self._person
        guest = self._guests[-1] if self._guests else playing(self._person, GUEST)
        return [words("terminal.playing", person=terminal.sender), await self._hint_for(role, guest)]

    async def _hint_for(self, role: str, guest: str) -> str:
        if not self._hint:
            return ""
        theirs = await self._store.read(partial(runs_of, guest=guest))
        return self._hint(self._words(), role, next((run_name(run.id) for run in theirs if run.open_takeover), ""))

    def _guest_name(self, chat: str) -> str:
        """Returns what the guest of that chat is called, or nothing if it is the staff's."""
        first, number = playing(self._person, GUEST), chat.rpartition("+")[2]
        if not self._settings.guests or chat not in (first, f"{first}+{number}"):
            return ""
        number *= chat != first
        return self._words()("terminal_guests.numbered" if number else "terminal_guests.guest", number=number)

    def _side_of(self, chat: str) -> Side:
        """Until a guest's chat has been shown there is only one side, which needs no heading."""
        words = self._words()
        if not (guest := self._guest_name(chat)):
            return Side(words("terminal_guests.staffs_side") if self._guests else "")
        if chat not in self._guests:
            self._guests.insert(0, chat)
        return Side(
            words("terminal_guests.guests_side", guest=guest), chat, words("terminal_guests.edited", guest=guest)
        )

    async def _piped_lines(self) -> AsyncIterator[str]:
        # A file object of its own, since a thread that is still reading must not hold sys.stdin's lock at exit.
        stdin = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        while line := await in_thread(stdin.readline):
            self._console.out(f"> {printable(clip(line, 200))}", highlight=False)
            yield line
            with suppress(TimeoutError):
                async with asyncio.timeout(PAUSE_BETWEEN_PIPED_LINES):
                    await self._wait_for_runs()
            await self._catch_up()
        await self._wait_for_runs()
        await self._catch_up()
        await self._show_runs()

    async def _catch_up(self) -> None:
        """What is posted on one side may give the other news, such as that a reply has been delivered."""
        for chat in [self._terminal.chat, self._person, *self._guests] * bool(self._guests) + [self._person]:
            await self._service.catch_up(chat)

    async def _wait_for_runs(self) -> None:
        await self._catch_up()
        live = partial(runs.recent, live=True, limit=MAX_AWAITED, chat=self._awaited_chat)
        for run in await self._store.read(live):
            await self._service.runtime.wait(run_name(run.id))

    async def _show_open_questions(self) -> None:
        """Show them again, because they were asked in an earlier chat and the next line may be taken as an answer."""
        for run in await self._store.read(partial(runs.recent, live=True, limit=MAX_RESHOWN, chat=self._person)):
            summary = await self._store.read(partial(summarise, run=run))
            if any(wait.question or wait.review for wait in summary.waiting_for):
                await self._terminal.send(Place(self._person), run_card(self._words(), summary), key="")

    async def _show_runs(self) -> None:
        summaries = await self._service.runtime.runs()
        recent = [run for run in summaries if run.state.live or run.since >= self._began]
        ours = [run for run in recent if self._awaited_chat in (None, run.chat)]
        if ours:
            await self._terminal.send(
                Place(self._person), Card(body=paragraphs(*listing(self._words(), ours[::-1]))), key=""
            )

    def _words(self) -> Words:
        return Words(self._settings.language, self._clock.now(), self._person, People.of(self._settings))

    def _print(self, card: Card) -> None:
        if text := render(card):
            self._console.print(text, end="\n\n", soft_wrap=True)
