from pathlib import Path
from typing import Any, Literal

from handrail.bot.demo.inputs import Folder
from handrail.bot.demo.language import demo_task, message, set_default_language, words
from handrail.bot.demo.manifests import differences, manifest_of, write_whole
from handrail.bot.demo.publishing.host import Host
from handrail.bot.demo.publishing.task import add_publish_task
from handrail.bot.demo.refunds import add_refund_tasks
from handrail.bot.demo.reports.task import add_report_task
from handrail.bot.demo.shop import Shop
from handrail.bot.demo.support import add_support_task
from handrail.bot.locales import DEFAULT
from handrail.runtime.app import App
from handrail.runtime.base.threads import in_thread
from handrail.runtime.calls.evidence import Evidence
from handrail.runtime.run import Run

WAITS = (10, 60, 600)
SHOWN_CHANGES = 20


def demo_app(data: Path, host: Host, language: str = DEFAULT) -> App:
    app = App()

    async def write_manifest(run: Run, folder: Path, manifest: Path) -> int:
        lines = await manifest_of(folder, data, run.progress)
        await in_thread(write_whole, manifest, lines)
        return len(lines)

    async def changes_since(run: Run, folder: Path, manifest: Path) -> list[str]:
        return await in_thread(differences, manifest, await manifest_of(folder, data, run.progress))

    async def matches_folder(run: Run, folder: Path, manifest: Path) -> Evidence:
        if changed := await changes_since(run, folder, manifest):
            raise ValueError(message("demo.differ", count=len(changed), example=changed[0]))
        return Evidence(message("demo.all_match", manifest=manifest.name))

    @demo_task(app)
    async def checksum(run: Run, folder: Folder) -> str:
        manifest = data / "manifests" / f"{run.id}.sha256"
        run.plan("hash", "recheck")
        count = await run.step("hash", write_manifest, run, folder, manifest)
        await run.verify("recheck", matches_folder, run, folder, manifest)
        return message("demo.hashed", count=count, number=f"{count:,}", manifest=manifest)

    @demo_task(app)
    async def watch(run: Run, folder: Folder) -> str:
        manifest = data / "manifests" / f"{run.id}.sha256"
        run.plan("snapshot", "how long", "wait", "compare")
        await run.step("snapshot", write_manifest, run, folder, manifest)
        waits = {words().duration(seconds): seconds for seconds in WAITS}
        choice: Any = Literal[*waits]
        wait = await run.ask("how long", message("demo.how_long"), choice)
        await run.say(message("demo.change_a_file"))
        await run.sleep("wait", waits[wait])
        changed = await run.step("compare", changes_since, run, folder, manifest)
        return "\n".join([message("demo.changed", number=f"{len(changed):,}"), *changed[:SHOWN_CHANGES]])

    books = Shop(data / "shop.db")
    add_refund_tasks(app, books)
    add_report_task(app, data)
    add_publish_task(app, data, host)
    add_support_task(app, books)
    set_default_language(app, language)
    return app
