"""Reads the libraries' many errors for a connection that never opened, and says whose fault it was."""

import re
import socket
import ssl

from handrail.network.certificates import untrusted
from handrail.network.errors import NetworkError, causes_of
from handrail.network.proxies import Proxy

_SOCKS_LOGIN = re.compile(r"authenticat|username", re.IGNORECASE)
"""Neither SOCKS library has a class of error for a refused login."""


def diagnose(error: Exception, host: str, proxy: Proxy | None) -> NetworkError | None:
    """Returns None if neither a proxy nor a certificate is involved."""
    causes = list(causes_of(error))
    for cause in reversed(causes):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return untrusted(f"{host} or of its proxy" if proxy and proxy.scheme == "https" else host, cause)
    if proxy is None:
        return None
    status = re.match(r"[1-5]\d\d\b", str(error))
    if (status and status[0] == "407") or (proxy.scheme == "socks5" and _SOCKS_LOGIN.search(str(error))):
        return proxy.refuses_login()
    if status:
        return proxy.failure(f"answers {status[0]} when asked for {host}", host)
    if any(isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in causes):
        return proxy.failure("cannot be reached", host)
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return proxy.failure(f"does not connect to {host} in time", host)
    return proxy.failure(f"does not connect to {host}, or is another kind of proxy than {proxy.scheme}", host)
