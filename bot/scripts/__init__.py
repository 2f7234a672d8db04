"""The client side of reporting, which `handrail exec` and `handrail report` use."""
