"""The `publish` demo: a build, a queue for a resource, a deploy, a check of the URL and a rollback."""
