"""A run's files, which a browser saves and never shows."""

from urllib.parse import quote

from aiohttp import web

from handrail.runtime.base.threads import in_thread
from handrail.runtime.values.files import files_in_json
from handrail.storage.blobs import BlobStore
from handrail.storage.tables import pages
from handrail.storage.transaction import Tx


def belongs_to(tx: Tx, run_id: int, name: str, sha256: str) -> bool:
    if pages.has_saved(tx, run_id, name, sha256):
        return True
    values = pages.values_given(tx, run_id, sha256) + pages.values_posted(tx, run_id, sha256)
    return any((file.name, file.sha256) == (name, sha256) for file in files_in_json(values))


async def attachment(blobs: BlobStore, name: str, sha256: str) -> web.Response:
    """Serves a stored file, or raises `Altered`. The bytes that are sent are the ones that were checked."""
    return web.Response(
        body=await in_thread(blobs.read, sha256, name),
        content_type="application/octet-stream",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"},
    )
