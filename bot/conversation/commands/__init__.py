"""The chat commands, one module for each family. The registry finds every module's `COMMANDS`."""
