"""Which proxy an address goes through, by HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY.

Each HTTP library reads these in a way of its own, so none of them is left to do so.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

from handrail.network.errors import BadVariable, NetworkError

VARIABLES = tuple(case(f"{name}_proxy") for name in ("http", "https", "all", "no") for case in (str.lower, str.upper))
CONNECT_TIMEOUT = 9.0
"""The seconds that a proxy has to connect."""

OPT_IN = "HANDRAIL_USE_PROXY"
"""Handrail's own API and Temporal are mostly on a network that the proxy cannot reach, and so need this as well."""

_SCHEMES = {"http": "http", "https": "https", "socks": "socks5", "socks5": "socks5", "socks5h": "socks5"}
_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_PARTS = re.compile(r"(?s)(?:(\w+)://)?(?:([^:]*)(?::(.*))?@)?(.*)")
"""The login ends at the last @, so that a password works whether or not it has been escaped."""


@dataclass(frozen=True)
class Proxy:
    variable: str
    scheme: str
    host: str
    port: int
    login: tuple[str, str] | None = field(repr=False)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        """It leaves out the login, since libraries quote the URL in their errors."""
        return f"{self.scheme}://{self.address}"

    def refuses_login(self) -> NetworkError:
        what = "refuses the user name and password" if self.login else "wants a user name and password"
        status = "" if self.scheme == "socks5" else " (407)"
        return NetworkError(f"{self} {what}{status}. Put the right USER:PASSWORD@ before its host there.")

    def failure(self, what: str, host: str) -> NetworkError:
        return NetworkError(f"{self} {what}. Check the proxy, correct {self.variable}, or add {host} to NO_PROXY.")

    def __str__(self) -> str:
        return f"The proxy {self.url} in {self.variable}"


class Proxies:
    """The variables as they are now. With none of them set, macOS gives the proxies of its system settings."""

    def __init__(self, *, either_scheme: bool = False, is_internal: bool = False) -> None:
        """With `either_scheme`, HTTP_PROXY and HTTPS_PROXY stand in for each other, as they do in Slack's SDK."""
        values = {name: value.strip().strip("\"'") for name, value in _given().items()}
        is_used = not is_internal or _has_opted_in()
        self._values = {name: value for name, value in values.items() if value and is_used}
        self._fallbacks = ("all", "https", "http") if either_scheme else ("all",)

    def for_url(self, url: str) -> Proxy | None:
        target = urlsplit(url)
        scheme, host = "https" if target.scheme in ("https", "wss") else "http", (target.hostname or "").rstrip(".")
        name = next((name for name in (scheme, *self._fallbacks) if name in self._values), None)
        exempt = re.findall(r"[^,;\s]+", self._values.get("no", "").lower())
        if not name or any(_covers(entry, host, target.port or _PORTS[scheme]) for entry in exempt):
            return None
        proxy = _parse(name, self._values[name])
        # A proxy elsewhere would take this address for its own machine.
        return None if _is_loopback(host) and not _is_loopback(proxy.host) else proxy


def opt_in_advice() -> str:
    """A sentence to add when an internal service cannot be reached directly, or nothing if there is no proxy."""
    has_one = _given().keys() & {"http", "https", "all"} and not _has_opted_in()
    return f" If it can be reached only through your proxy, set {OPT_IN}=1." if has_one else ""


def passwords() -> list[str]:
    found = [match[3] for name in VARIABLES if (match := _PARTS.match(os.environ.get(name, ""))) and match[3]]
    # A short one is left to the rule for URLs, since blanking it wherever it stands would garble the log.
    return [each for each in (*found, *map(unquote, found)) if len(each) >= 6]


def _given() -> dict[str, str]:
    from urllib.request import getproxies  # slow to import, and every command imports this module for its passwords

    return getproxies()


def _has_opted_in() -> bool:
    return os.environ.get(OPT_IN, "").strip().lower() in ("1", "true", "yes")


def _parse(name: str, value: str) -> Proxy:
    names = (f"{name}_proxy", f"{name.upper()}_PROXY")
    variable = next((each for each in names if os.environ.get(each)), "the system's network settings")
    parts = _PARTS.match(value)
    assert parts, "each part is optional"
    given, user, password, address = parts.groups()
    with suppress(ValueError, KeyError):
        scheme, where = _SCHEMES[(given or "http").lower()], urlsplit(f"//{address}")
        if where.hostname and re.fullmatch(r"[\w.:-]+", where.hostname) and not where.path.startswith("//"):
            login = (unquote(user), unquote(password or "")) if user else None
            return Proxy(variable, scheme, where.hostname, where.port or _PORTS[scheme], login)
    raise BadVariable(
        f"The proxy in {variable} is not one that Handrail can use. Write it as http://HOST:PORT, https://HOST:PORT "
        "or socks5://HOST:PORT, with any USER:PASSWORD@ before the host, or unset it."
    )


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is *, a network, or a host with its subdomains and perhaps a port."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    with suppress(ValueError):
        where = urlsplit(entry if "://" in entry else f"//{entry}")
        name = (where.hostname or "").lstrip("*").strip(".")
        return where.port in (None, port) and (where.hostname == "*" or f".{host}".endswith(f".{name}"))
    return False


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
