import sys
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote
from zipfile import ZipFile

import aiohttp
from pydantic import Field

from handrail.bot.demo.inputs import Folder
from handrail.bot.demo.language import demo_task, message, samples, words
from handrail.bot.demo.publishing.host import Host
from handrail.bot.locales import DEFAULT
from handrail.runtime.app import App
from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.calls.evidence import Evidence
from handrail.runtime.errors import NotApplied
from handrail.runtime.ids import SHORT_KEY
from handrail.runtime.run import Run
from handrail.runtime.values.files import File

HERE = Path(__file__).parent


def add_publish_task(app: App, data: Path, host: Host) -> None:
    async def deploy(action: Action, site: File, *, is_broken: bool) -> dict[str, Any]:
        headers = {"Password": host.password, "Key": action.key, "Broken": "yes" * is_broken}
        async with aiohttp.request("PUT", f"{host.url}deploy", data=site.read(), headers=headers) as response:
            response.raise_for_status()
            return _receipt(await response.json())

    async def find_deploy(action: Action, site: File) -> dict[str, Any] | None:
        async with aiohttp.request("GET", f"{host.url}deploy", raise_for_status=True) as response:
            latest = await response.json()
        return _receipt(latest) if latest["key"] == action.key else None

    async def roll_back(action: Action, receipt: dict[str, Any], site: File) -> None:
        headers = {"Password": host.password, "Key": action.key, "Deploy": receipt["id"]}
        async with aiohttp.request("PUT", f"{host.url}rollback", headers=headers) as response:
            if response.status == HTTPStatus.CONFLICT:
                raise NotApplied(message("demo.deployed_since"), retry=False)
            response.raise_for_status()

    async def find_rollback(action: Action, site: File) -> bool:
        async with aiohttp.request("GET", f"{host.url}rollback", headers={"Key": action.key}) as response:
            response.raise_for_status()
            return bool(await response.json())

    async def is_served(site: File) -> Evidence:
        with ZipFile(site.path) as built:
            async with aiohttp.ClientSession(host.url) as session:
                for page in built.namelist():
                    async with session.get(quote(page)) as response:
                        if await response.read() != built.read(page):
                            raise ValueError(message("demo.other_page", address=host.url + page))
        return Evidence(message("demo.served", address=host.url))

    @demo_task(app)
    async def publish(
        run: Run, folder: Folder | None = None, hold: Annotated[int, Field(ge=0, le=3600)] = 0, broken: bool = False
    ) -> str:
        run.plan("build", "deploy", "check")
        built = data / "builds" / f"{run.id}.zip"
        pages = folder or samples("site", HERE / "samples")
        command: list[str | Path] = [sys.executable, "-P", HERE / "build.py", pages, built]
        command += [words().language] if words().language != DEFAULT else []
        await run.shell("build", command, repeatable=True)
        site = await run.save("site.zip", built)
        async with run.resource("deploy"):
            reversal: dict[str, Any] = {"undo": roll_back, "undo_check": find_rollback}
            send = partial(deploy, is_broken=broken)
            await run.act("deploy", send, site, check=find_deploy, timeout=10, settle=0, **reversal)
            await run.verify("check", is_served, site, otherwise="undo")
            if hold:
                await run.sleep("hold", hold)
        return message("demo.published", address=host.url)


def _receipt(deployed: dict[str, Any]) -> dict[str, Any]:
    return {"id": deployed["key"][:SHORT_KEY], "pages": deployed["pages"]}
