"""Runs a pydantic-ai agent on a run's replay log. Nothing imports this package until an agent is run."""

import os

from handrail.runtime.base.extras import install_command

try:
    import pydantic_ai
except ImportError as error:
    raise ImportError(f"Agents need an extra. Install it: {install_command('agent')}") from error

# Otherwise each library asks its makers' server, daily, whether there is a newer version.
pydantic_ai.BANNER_ENABLED = False
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
os.environ.setdefault("FASTMCP_CHECK_FOR_UPDATES", "off")
