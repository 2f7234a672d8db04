"""Reads what a chat message asks for, in any language of `bot/locales`, without a language model."""

from handrail.bot.intents.classifier import Classifier
from handrail.bot.intents.reading import Intent, Reading

__all__ = ["Classifier", "Intent", "Reading"]
