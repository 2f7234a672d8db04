"""What the HTTP server allows a client. The OpenAPI document is written from these too."""

REQUEST_TIMEOUT = 20.0
"""The seconds allowed for a request's headers, again for its body, and again between requests."""
MAX_CONNECTIONS = 4096
MAX_LINE_BYTES = 8190
"""For the request's first line, and for each header."""
MAX_HEADERS = 128

# These are the API's own.
MAX_BODY_BYTES = 1_000_000
MAX_KEY_CHARACTERS = 255
RETRY_SECONDS = 1
