"""The model that the settings name."""

from typing import Any

from pydantic_ai import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Agent


def open_model(section: Agent) -> Model:
    name, given = section.model, {}
    if section.api_key:
        given["api_key"] = section.api_key.get_secret_value().strip()
    if section.base_url:
        given["base_url"] = section.base_url
        if not _names_a_provider(name):  # as Ollama's "qwen3:8b" does not
            name = f"openai-chat:{name}"
        elif name.startswith("openai:"):  # that is OpenAI's Responses API, which compatible servers seldom have
            name = name.replace("openai:", "openai-chat:", 1)
        if name.startswith("openai-chat:"):  # OPENAI_API_KEY must not go to whoever is at that address
            given.setdefault("api_key", "none")

    def provider(kind: str) -> Provider[Any]:
        return infer_provider_class(kind)(**given)

    try:
        model = infer_model(name, provider if given else infer_provider)
    except (UserError, ValueError, TypeError, ImportError) as error:
        raise SetupError(
            f"Cannot use agent.model = {section.model!r}: {str(error).partition(' or pass it via')[0]}\n"
            'Write it as "provider:model", with api_key. For an OpenAI-compatible server, give base_url too.'
        ) from None
    if hasattr(client := getattr(model, "client", None), "max_retries"):
        client.max_retries = 0  # type: ignore[union-attr]  # its own retries would be attempts that nobody counts
    return model


def _names_a_provider(name: str) -> bool:
    """ "mistral:7b" is a model of Ollama's too, so beside a base_url only these prefixes count."""
    return name.partition(":")[0] in ("openai", "openai-chat", "openai-responses", "anthropic", "ollama")
