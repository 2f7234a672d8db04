"""What `handrail.testing` is made of."""
