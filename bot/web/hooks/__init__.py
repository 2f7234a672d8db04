"""`POST /hooks/NAME`: the deliveries of other services, which become published events."""
