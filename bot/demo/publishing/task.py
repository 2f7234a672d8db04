import sys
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
from handrail.runtime.run import Run
from handrail.runtime.values.files import File

HERE = Path(__file__).parent


def add_publish_task(app: App, data: Path, host: Host) -> None:
    async def deploy(action: Action, site: File) -> dict[str, Any]:
        headers = {"Password": host.password, "Key": action.key}
        async with aiohttp.request("PUT", f"{host.url}deploy", data=site.read(), headers=headers) as response:
            response.raise_for_status()
            return {"pages": (await response.json())["pages"]}

    async def find_deploy(action: Action, site: File) -> dict[str, Any] | None:
        async with aiohttp.request("GET", f"{host.url}deploy", raise_for_status=True) as response:
            latest = await response.json()
        return {"pages": latest["pages"]} if latest["key"] == action.key else None

    async def is_served(site: File) -> Evidence:
        with ZipFile(site.path) as built:
            async with aiohttp.ClientSession(host.url, raise_for_status=True) as session:
                for page in built.namelist():
                    async with session.get(quote(page)) as response:
                        if await response.read() != built.read(page):
                            raise ValueError(message("demo.other_page", address=host.url + page))
        return Evidence(message("demo.served", address=host.url))

    @demo_task(app)
    async def publish(run: Run, folder: Folder | None = None, hold: Annotated[int, Field(ge=0, le=3600)] = 0) -> str:
        run.plan("build", "deploy", "check")
        built = data / "builds" / f"{run.id}.zip"
        pages = folder or samples("site", HERE / "samples")
        command: list[str | Path] = [sys.executable, "-P", HERE / "build.py", pages, built]
        command += [words().language] if words().language != DEFAULT else []
        await run.shell("build", command, repeatable=True)
        site = await run.save("site.zip", built)
        async with run.resource("deploy"):
            await run.act("deploy", deploy, site, check=find_deploy, timeout=10, settle=0)
            await run.verify("check", is_served, site)
            if hold:
                await run.sleep("hold", hold)
        return message("demo.published", address=host.url)
