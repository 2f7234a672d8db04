"""Reporting over the HTTP API."""

import re
from urllib.parse import urlsplit

import aiohttp
from pydantic import ValidationError

from handrail.bot.scripts.transport import Unreachable
from handrail.bot.settings.errors import SetupError
from handrail.bot.web.api.bodies import Refusal
from handrail.bot.web.api.calls import KEY_HEADER
from handrail.network.aiohttp_client import client_session
from handrail.network.proxies import Proxies, opt_in_advice
from handrail.runtime.errors import RequestRefused
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.scripts.messages import VERBS, Body, Report, Standing, Start

REQUEST_TIMEOUT = 10.0


class HttpTransport:
    def __init__(self, url: str, token: str | None) -> None:
        self.address, token = url.strip().rstrip("/").removesuffix("/v1"), (token or "").strip()
        if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", self.address):
            raise SetupError("--url must be the service's address alone, starting with http:// or https://.")
        if not re.fullmatch("[!-~]+", token):
            raise SetupError("--url needs a token from the service's http.tokens. Set HANDRAIL_TOKEN, or pass --token.")
        self.secrets = [token]
        self.environment = {"HANDRAIL_URL": self.address, "HANDRAIL_TOKEN": token}
        self.session = client_session(
            is_internal=True,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT),
        )

    async def start(self, report: Start, request_id: str | None = None) -> Standing:
        return await self._post("", report, request_id)

    async def report(self, run: str, report: Report, request_id: str | None = None) -> Standing:
        return await self._post(f"/{run_name(run_number(run))}/{VERBS[type(report)]}", report, request_id)

    def warning(self) -> str:
        return ""

    async def _post(self, path: str, report: Body, request_id: str | None) -> Standing:
        url, headers = f"{self.address}/v1/reports{path}", {KEY_HEADER: request_id} if request_id else {}
        try:
            body = report.model_dump_json(by_alias=True)
            async with self.session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                status, answer = response.status, await response.read()
        except aiohttp.InvalidURL:
            raise SetupError(f"--url: {self.address} is no valid address.") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            is_refused = isinstance(getattr(error, "os_error", None), ConnectionRefusedError)
            cause = "nothing is listening" if is_refused else str(error) or "it does not answer"
            raise Unreachable(f"Cannot reach {self.address}: {cause.rstrip('.')}.{opt_in_advice()}") from None
        try:
            if status < 300:
                return Standing.model_validate_json(answer)
            message = Refusal.model_validate_json(answer).message
        except ValidationError:
            message = f"{self.address} answered {status}, and not as Handrail does. Check --url."
            if proxy := Proxies(is_internal=True).for_url(url):
                message += f" {proxy} may have answered. If so, add {urlsplit(url).hostname} to NO_PROXY."
        raise Unreachable(message) if status >= 500 or status in (408, 429) else RequestRefused(message)
