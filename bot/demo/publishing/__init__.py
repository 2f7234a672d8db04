"""The `publish` demo: a build in a subprocess, a queue for a resource, a deploy and a check of the URL."""
