"""Telegram, through long polling or a webhook."""

from handrail.adapters.telegram.adapter import TelegramAdapter

__all__ = ["TelegramAdapter"]
