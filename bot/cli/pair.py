"""`handrail pair` prints a code that makes an operator."""

from handrail.adapters.registry import section_names
from handrail.bot.access.pairing import invitation
from handrail.bot.cli.context import opened
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings


async def print_pairing_code(settings: Settings) -> None:
    if not settings.platforms:
        raise SetupError(f"No platform is set up, so nobody could send the code. Add {section_names()}.")
    async with opened(settings, create=True) as database:
        print(f"This code makes an operator. {await invitation(database.store, settings)}")
