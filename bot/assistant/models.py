"""The model that the settings name."""

import re
from difflib import get_close_matches
from inspect import signature
from typing import Any, get_type_hints

import httpx2
from pydantic import TypeAdapter, ValidationError
from pydantic_ai import ModelSettings, UserError
from pydantic_ai.models import Model, create_async_httpx2_client, infer_model
from pydantic_ai.profiles.anthropic import AnthropicModelProfile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Agent
from handrail.network import httpx_client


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
        if kind.startswith("gateway/") and not given:
            return infer_provider(kind)
        make = infer_provider_class(kind)
        return make(**given, **_shared_client(make))

    try:
        model = infer_model(name, provider)
    except (UserError, ValueError, TypeError, ImportError) as error:
        raise SetupError(
            f"Cannot use agent.model = {section.model!r}: {str(error).partition(' or pass it via')[0]}\n"
            'Write it as "provider:model", with api_key. For an OpenAI-compatible server, give base_url too.'
        ) from None
    if section.profile or section.max_tokens:
        model = _adjusted(model, section)
    if hasattr(client := getattr(model, "client", None), "max_retries"):
        client.max_retries = 0  # type: ignore[union-attr]  # its own retries would be attempts that nobody counts
    return model


def _shared_client(provider: type[Provider[Any]]) -> dict[str, Any]:
    """A provider whose SDK cannot take an httpx2 client keeps its own rules for proxies and certificates."""
    parameter = signature(provider).parameters.get("http_client")
    if not (parameter and re.search("httpx2|HTTPClient", str(parameter.annotation))):
        return {}
    return {"http_client": create_async_httpx2_client(transport=httpx_client.transport(httpx2))}


def _adjusted(model: Model, section: Agent) -> Model:
    """Makes the model again, since `infer_model` takes neither a profile nor settings."""
    profile = {key: _profile_value(key, value) for key, value in section.profile.items()}
    settings = ModelSettings(max_tokens=section.max_tokens) if section.max_tokens else None
    make: Any = type(model)
    options = {"model_name": model.model_name} | ({"provider": model.provider} if model.provider else {})
    adjusted: Model = make(**options, profile=profile or None, settings=settings)
    return adjusted


def _profile_value(key: str, value: object) -> object:
    """pydantic-ai ignores a key that it does not know, so a misspelt one would do nothing."""
    fields = OpenAIModelProfile.__annotations__ | AnthropicModelProfile.__annotations__
    if key not in fields:
        advice = next((f"Did you mean {close}?" for close in get_close_matches(key, fields, 1)), "Remove it.")
        raise SetupError(f"agent.profile.{key} is not a field of pydantic-ai's ModelProfile. {advice}")
    owner = OpenAIModelProfile if key in OpenAIModelProfile.__annotations__ else AnthropicModelProfile
    try:
        return TypeAdapter(get_type_hints(owner)[key]).validate_python(value)
    except ValidationError as error:
        raise SetupError(f"agent.profile.{key} cannot be {value!r}: {error.errors()[0]['msg']}.") from None


def _names_a_provider(name: str) -> bool:
    """ "mistral:7b" is a model of Ollama's too, so beside a base_url only these prefixes count."""
    return name.partition(":")[0] in ("openai", "openai-chat", "openai-responses", "anthropic", "ollama")
