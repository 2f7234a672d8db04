import pytest

from tests.system.compatibility.surface import PINNED, REWRITE, surface


async def test_the_public_surface_is_as_pinned():
    pinned, found = set(PINNED.read_text(encoding="utf-8").splitlines()), set(await surface())
    changes = [f"- {line}" for line in sorted(pinned - found)] + [f"+ {line}" for line in sorted(found - pinned)]
    if changes:
        verdict = "has lost or changed what users may rely on" if pinned - found else "has grown"
        lines = [f"The public surface {verdict}:", *changes, f"If that is meant, rewrite {PINNED.name}: {REWRITE}"]
        pytest.fail("\n".join(lines), pytrace=False)
