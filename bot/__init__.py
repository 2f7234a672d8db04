"""The conversation, and the wiring that makes a service of the other layers."""
