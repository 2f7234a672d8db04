"""Fetches the files that people attach."""

import aiohttp
from yarl import URL

from handrail.adapters.errors import Refused
from handrail.adapters.shared.downloads import UNCOMPRESSED, check_complete, check_size, read_capped
from handrail.adapters.slack.api import WebApi
from handrail.adapters.slack.errors import FILE_GONE, from_status
from handrail.adapters.slack.inbound import Payload

FILE_HOST = URL("https://files.slack.com")
MAX_REDIRECTS = 5
SIGN_IN_PAGE = "Slack asked for a sign-in instead of sending the file. Give the app files:read and reinstall it."
NO_COPY = "Slack has no copy of this to download, as with a link to another service. Attach the file itself."

_REDIRECTS = {301, 302, 303, 307, 308}


async def describe(api: WebApi, file_id: str) -> Payload:
    answer = await api.prepare(api.client.files_info, file=file_id)
    return answer["file"] or {}


async def download(api: WebApi, file_id: str) -> bytes:
    file = await describe(api, file_id)
    if file.get("mode") in {"tombstone", "hidden_by_limit"}:
        raise Refused(FILE_GONE)
    if file.get("is_external") or not file.get("url_private_download"):
        raise Refused(NO_COPY)
    check_size(file.get("size") or 0)
    return await api.prepare(_fetch, api=api, file=file)


def may_see_token(url: URL, api_url: str) -> bool:
    return _origin(url) in {_origin(FILE_HOST), _origin(URL(api_url))}


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


async def _fetch(api: WebApi, file: Payload) -> bytes:
    url, api_url = URL(file["url_private_download"]), api.client.base_url
    if not may_see_token(url, api_url):
        raise Refused(f"The file is kept at {url.host}, which is not Slack's file host. Attach the file itself.")
    # Redirects are followed here so that each address is judged before it is given the token.
    for _ in range(1 + MAX_REDIRECTS):
        token = {"Authorization": f"Bearer {api.client.token}"} if may_see_token(url, api_url) else {}
        async with api.session().get(url, headers=UNCOMPRESSED | token, allow_redirects=False) as response:
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return await _content(response, file)
            # Taken as it is written, because quoting it again could spoil a signature in it.
            target = url.join(URL(response.headers["Location"], encoded=True))
        if target.scheme not in {"https", url.scheme}:
            break
        url = target
    raise Refused("Slack's address for the file redirects in a loop or away from HTTPS. Check any proxy.")


async def _content(response: aiohttp.ClientResponse, file: Payload) -> bytes:
    if response.status in {404, 410}:
        raise Refused(FILE_GONE)
    if response.status in {401, 403}:
        raise Refused(f"Slack answered HTTP {response.status} to a download. Give the app files:read and reinstall it.")
    if response.status != 200:
        raise from_status(response.status, response.headers)
    content, size = await read_capped(response.content.iter_any()), file.get("size") or 0
    # The sign-in page comes with 200. People attach HTML too, so the type alone does not identify it.
    disposition = response.content_disposition
    is_page = response.content_type == "text/html" and not (disposition and disposition.type == "attachment")
    if is_page and not (file.get("mimetype") == "text/html" and len(content) == size):
        raise Refused(SIGN_IN_PAGE)
    check_complete(content, size, "Slack")
    return content
