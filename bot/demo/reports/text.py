"""Reads and compares the text that people supply, and quotes it in messages."""

import json
import re
import unicodedata
from pathlib import Path

from handrail.bot.demo.language import message
from handrail.text import scrub

LINE_END = re.compile(r"\r\n|\r|\n")
CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class BadInput(ValueError):
    """An input cannot be used. The message names the cause and the fix."""


def read_text(path: Path, limit: int) -> str:
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise BadInput(message("demo_report.too_big", file=quoted(path.name), limit=f"{limit:,}"))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(message("demo_report.not_utf8", file=quoted(path.name))) from None


def comparable(text: str) -> str:
    """Remove the differences that a reader cannot see. Case is kept, because mW is not MW."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def quoted(text: str, limit: int = 40) -> str:
    short = text if len(text) <= limit else text[: limit - 1] + "…"
    return scrub(json.dumps(short, ensure_ascii=False))
