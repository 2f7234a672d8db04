"""Ready-made checks: `await run.verify("report", checks.file, path)`."""

from handrail.runtime.effects.probes import exit_code, file, git_commit, url

__all__ = ["exit_code", "file", "git_commit", "url"]
