from pathlib import Path
from typing import Literal

from handrail.bot.demo.inputs import Folder
from handrail.bot.demo.manifests import differences, manifest_of, write_whole
from handrail.bot.demo.publishing.host import Host
from handrail.bot.demo.publishing.task import add_publish_task
from handrail.bot.demo.refunds import add_refund_tasks
from handrail.bot.demo.reports.task import add_report_task
from handrail.bot.demo.shop import Shop
from handrail.runtime.app import App
from handrail.runtime.base.threads import in_thread
from handrail.runtime.calls.evidence import Evidence
from handrail.runtime.run import Run

WAITS = {"10 s": 10, "1 min": 60, "10 min": 600}
SHOWN_CHANGES = 20


def demo_app(data: Path, host: Host) -> App:
    app = App()

    async def write_manifest(run: Run, folder: Path, manifest: Path) -> int:
        lines = await manifest_of(folder, data, run.progress)
        await in_thread(write_whole, manifest, lines)
        return len(lines)

    async def changes_since(run: Run, folder: Path, manifest: Path) -> list[str]:
        return await in_thread(differences, manifest, await manifest_of(folder, data, run.progress))

    async def matches_folder(run: Run, folder: Path, manifest: Path) -> Evidence:
        if changed := await changes_since(run, folder, manifest):
            raise ValueError(f"{len(changed)} files differ from the manifest, such as {changed[0]}")
        return Evidence(f"hashed again, and all match {manifest.name}")

    @app.task("Checksum {folder}")
    async def checksum(run: Run, folder: Folder) -> str:
        """Hash every file in a folder, write a manifest and verify it."""
        manifest = data / "manifests" / f"{run.id}.sha256"
        run.plan("hash", "recheck")
        count = await run.step("hash", write_manifest, run, folder, manifest)
        await run.verify("recheck", matches_folder, run, folder, manifest)
        return f"Hashed {count:,} {'file' if count == 1 else 'files'}. The manifest is {manifest}"

    @app.task("Watch {folder} for changes")
    async def watch(run: Run, folder: Folder) -> str:
        """Ask how long to wait, then say which files changed meanwhile."""
        manifest = data / "manifests" / f"{run.id}.sha256"
        run.plan("snapshot", "how long", "wait", "compare")
        await run.step("snapshot", write_manifest, run, folder, manifest)
        wait = await run.ask("how long", "How long shall I watch?", Literal["10 s", "1 min", "10 min"])
        await run.say("Change a file now. You can also quit and come back: the timer is on record.")
        await run.sleep("wait", WAITS[wait])
        changed = await run.step("compare", changes_since, run, folder, manifest)
        return "\n".join([f"Files changed: {len(changed):,}", *changed[:SHOWN_CHANGES]])

    add_refund_tasks(app, Shop(data / "shop.db"))
    add_report_task(app, data)
    add_publish_task(app, data, host)
    return app
