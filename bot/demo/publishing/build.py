"""Builds a site when run as `build.py FOLDER SITE.zip [LANGUAGE]`. The same pages always give the same bytes."""

import html
import re
import sys
import tomllib
from pathlib import Path
from urllib.parse import quote
from zipfile import ZipFile, ZipInfo

from markdown_it import MarkdownIt

MOST_PAGES = 200
MAX_PAGE_BYTES = 200_000

_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<body style="font-family: sans-serif; max-width: 45em; margin: 2em auto; padding: 0 1em">
{body}"""


def messages_in(language: str) -> dict[str, str]:
    """Reads the file itself, since this program runs without Handrail on its path."""
    file = Path(__file__).parents[2] / "locales" / language / "messages" / "demo.toml"
    return dict(tomllib.loads(file.read_text(encoding="utf-8"))["demo_build"])


def build(folder: Path, site: Path, messages: dict[str, str]) -> int:
    sources = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".md" and path.is_file())
    if not 0 < len(sources) <= MOST_PAGES:
        sys.exit(messages["count"].format(folder=folder, count=len(sources), most=MOST_PAGES))
    bodies = {source.stem: _render(source, messages) for source in sources}
    links = "".join(f'<li><a href="{quote(name)}.html">{html.escape(name)}</a>' for name in bodies)
    bodies.setdefault("index", f"<ul>{links}</ul>")
    site.parent.mkdir(parents=True, exist_ok=True)
    with ZipFile(site, "w") as archive:
        for name, body in bodies.items():
            archive.writestr(ZipInfo(f"{name}.html"), _PAGE.format(title=html.escape(name), body=body))
    return len(bodies)


def _render(source: Path, messages: dict[str, str]) -> str:
    if source.stat().st_size > MAX_PAGE_BYTES:
        sys.exit(messages["too_big"].format(file=source.name, limit=f"{MAX_PAGE_BYTES:,}"))
    try:
        text = source.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        sys.exit(messages["not_utf8"].format(file=source.name))
    return re.sub(r'(href="[^":#]+)\.md(?=["#])', r"\1.html", MarkdownIt("js-default").render(text))


if __name__ == "__main__":
    texts = messages_in(sys.argv[3] if sys.argv[3:] else "en")
    print(texts["built"].format(count=build(Path(sys.argv[1]), Path(sys.argv[2]), texts)))
