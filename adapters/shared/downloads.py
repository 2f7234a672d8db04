"""Checks that a download from any platform is within the size limit, and is complete."""

from collections.abc import AsyncIterable

from handrail.adapters.errors import Refused, Unavailable
from handrail.adapters.messages import MAX_UPLOAD_BYTES

TOO_LARGE = (
    f"The file is over the limit of {MAX_UPLOAD_BYTES // 1_000_000} MB. Send a smaller one, or send it in parts."
)
UNCOMPRESSED = {"Accept-Encoding": "identity"}
"""A compressed chunk could grow far past the limit before it is counted."""


def check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise Refused(TOO_LARGE)


async def read_capped(chunks: AsyncIterable[bytes]) -> bytes:
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        check_size(len(content))
    return bytes(content)


def check_complete(content: bytes, size: int, platform: str) -> None:
    """A proxy can pass on half a body as a complete response. `size` is 0 if the platform does not say."""
    if size and len(content) != size:
        raise Unavailable(
            f"{platform} sent {len(content):,} bytes for a file of {size:,}. "
            "Try again; if it keeps happening, check the network and any proxy."
        )
