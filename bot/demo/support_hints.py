"""What to type next, on each side of the demo's support case."""

from contextlib import suppress
from pathlib import Path

from handrail.bot.access.people import GUEST
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import OPERATOR

_PHOTO = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100" fill="none" stroke="black" stroke-width="3">
<path d="M20 20h50v60H20zM70 35c22 0 22 30 0 30M45 20l-8 18 14 12-10 14 5 16"/></svg>
"""


def support_hint(data: Path, words: Words, role: str, held: str) -> str:
    """`held` names the run of a guest that is with the operators, if there is one."""
    if role == OPERATOR and held:
        return words("demo_support.for_operator", run=held)
    if role != GUEST or held:
        return ""
    photo = data / f"{words('demo_support.photo')}.svg"
    with suppress(OSError):  # Attaching it then says that it is missing.
        photo.expanduser().write_text(_PHOTO)
    return words("demo_support.for_guest", photo=f'"{photo}"' if " " in str(photo) else photo)
