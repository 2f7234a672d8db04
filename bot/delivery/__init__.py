"""Turns notices and replies into messages that the platform has confirmed."""
