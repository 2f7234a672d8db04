"""Slack, through Socket Mode or signed HTTP events."""

from handrail.adapters.slack.adapter import SlackAdapter

__all__ = ["SlackAdapter"]
