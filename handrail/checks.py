"""Ready-made checks: `await run.verify("report", checks.file, path)`."""

from handrail.runtime.calls.builtin_checks import exit_code, file, git_commit, url

__all__ = ["exit_code", "file", "git_commit", "url"]
