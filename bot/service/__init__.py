"""Settings, and the wiring that makes one process of the layers."""
