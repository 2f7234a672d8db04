"""What the HTTP server offers to programs and browsers."""
