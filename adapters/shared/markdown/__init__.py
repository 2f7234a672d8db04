"""Reads a model's Markdown as formatted paragraphs, which each platform then shows in its own way."""
