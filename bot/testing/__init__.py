"""The implementation of `handrail.testing`."""
