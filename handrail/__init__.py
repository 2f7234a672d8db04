"""Handrail: a chat-bot service for long-running work."""
