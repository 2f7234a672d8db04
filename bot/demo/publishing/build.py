"""Builds a site when run as `build.py FOLDER SITE.zip`. The same pages always give the same bytes."""

import html
import re
import sys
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


def build(folder: Path, site: Path) -> int:
    sources = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".md" and path.is_file())
    if not 0 < len(sources) <= MOST_PAGES:
        sys.exit(f"{folder} has {len(sources)} .md files. Give a folder with 1 to {MOST_PAGES}.")
    bodies = {source.stem: _render(source) for source in sources}
    links = "".join(f'<li><a href="{quote(name)}.html">{html.escape(name)}</a>' for name in bodies)
    bodies.setdefault("index", f"<ul>{links}</ul>")
    site.parent.mkdir(parents=True, exist_ok=True)
    with ZipFile(site, "w") as archive:
        for name, body in bodies.items():
            archive.writestr(ZipInfo(f"{name}.html"), _PAGE.format(title=html.escape(name), body=body))
    return len(bodies)


def _render(source: Path) -> str:
    if source.stat().st_size > MAX_PAGE_BYTES:
        sys.exit(f"{source.name} is over the limit of {MAX_PAGE_BYTES:,} bytes. Split it.")
    try:
        text = source.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        sys.exit(f"{source.name} is not UTF-8 text. Save it again as UTF-8.")
    return re.sub(r'(href="[^":#]+)\.md(?=["#])', r"\1.html", MarkdownIt("js-default").render(text))


if __name__ == "__main__":
    print(f"Built {build(*map(Path, sys.argv[1:]))} pages")
