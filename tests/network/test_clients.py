"""Each HTTP library, through real proxies and TLS on loopback."""

import socket
import ssl
import sys
from contextlib import AsyncExitStack

import httpx
import httpx2
import pytest
import trustme
import truststore
from aiohttp import web
from aiohttp.test_utils import TestServer

from handrail.network import certificates, httpx_client, proxies
from handrail.network.aiohttp_client import client_session
from handrail.network.errors import BadVariable, network_error_behind
from handrail.network.proxies import Proxies
from tests.support.fakes.proxies import FakeProxy

LOGIN = ("ann", "p@ss/w#rd")


async def by_aiohttp(url):
    async with client_session() as session, session.get(url) as response:
        return await response.text()


def by(library):
    async def get(url):
        async with library.AsyncClient(transport=httpx_client.transport(library)) as client:
            return (await client.get(url)).text

    return get


@pytest.fixture(params=[by_aiohttp, by(httpx), by(httpx2)], ids=["aiohttp", "httpx", "httpx2"])
def get(request):
    return request.param


@pytest.fixture
async def enter():
    async with AsyncExitStack() as stack:
        yield stack.enter_async_context


@pytest.fixture
async def site(enter, certificate):
    """The same page by HTTP and by HTTPS. It says whether the proxy's password came along."""

    async def page(request):
        return web.Response(
            text="leaked" if "Proxy-Authorization" in request.headers and request.path == "/s" else "hi"
        )

    app = web.Application()
    app.router.add_get("/{any:.*}", page)
    plain = await enter(TestServer(app))
    secure = await enter(FakeProxy("tls", context=certificate, behind=plain.port))
    return f"http://site.test:{plain.port}/", f"https://site.test:{secure.port}/s"


async def cause(request):
    with pytest.raises(Exception) as raised:
        await request
    assert str(raised.value) == str(network_error_behind(raised.value))
    return str(raised.value)


async def test_every_way_to_write_a_proxy_works(get, site, enter, certificate, monkeypatch):
    http, socks = await enter(FakeProxy("http", login=LOGIN)), await enter(FakeProxy("socks5", login=LOGIN))
    secure, open_socks = await enter(FakeProxy("http", context=certificate)), await enter(FakeProxy("socks5"))
    for value in [
        f"http://ann:p%40ss%2Fw%23rd@{http.address}/",
        f"ann:p@ss/w#rd@{http.address}",
        f"https://{secure.address}",
        f"socks5://ann:p@ss/w#rd@{socks.address}",
        f"socks5h://{open_socks.address}",
        f' "SOCKS://{open_socks.address}/" ',
    ]:
        monkeypatch.setenv("all_proxy", value)
        assert [await get(url) for url in site] == ["hi", "hi"], value
    assert {*http.hosts, *socks.hosts, *secure.hosts} == {"site.test"}


async def test_a_proxy_that_is_in_the_way_is_named(get, site, enter, monkeypatch):
    http, socks = await enter(FakeProxy("http", login=LOGIN)), await enter(FakeProxy("socks5", login=LOGIN))
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        for value, words in [
            (f"ann:wrong-one@{http.address}", "refuses the user name and password (407)"),
            (http.address, "wants a user name and password (407)"),
            (f"socks5://ann:wrong-one@{socks.address}", "refuses the user name and password"),
            (f"socks5://{socks.address}", "wants a user name and password"),
            (f"http://ann:wrong-one@127.0.0.1:{down.getsockname()[1]}", "cannot be reached"),
            (f"socks5://127.0.0.1:{down.getsockname()[1]}", "cannot be reached"),
            (f"socks5://{http.address}", "another kind of proxy than socks5"),
            (f"socks4://ann:wrong-one@{socks.address}", "Write it as"),
            ("http://ann:wrong-one@127.0.0.1:port", "Write it as"),
        ]:
            monkeypatch.setenv("ALL_PROXY", value)
            for url in site:
                said = await cause(get(url))
                assert words in said and "ALL_PROXY" in said and "wrong-one" not in said, (value, url)
    monkeypatch.setenv("HTTPS_PROXY", (await enter(FakeProxy("http", forbids=True))).address)
    assert "in HTTPS_PROXY answers 403 when asked for site.test" in await cause(get(site[1]))
    monkeypatch.setattr(proxies, "CONNECT_TIMEOUT", 0.01)
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://{(await enter(FakeProxy('silent'))).address}")
    assert "does not connect to site.test in time" in await cause(get(site[1]))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert await get(site[1].replace("site.test", "127.0.0.1")) == "hi"


async def test_a_certificate_that_cannot_be_verified_is_named(get, site, tmp_path, monkeypatch):
    url = site[1].replace("site.test", "127.0.0.1")
    assert "Use the name that is on the certificate" in await cause(get(url.replace("127.0.0.1", "localhost")))
    monkeypatch.setenv("SSL_CERT_FILE", str(file := tmp_path / "roots.pem"))
    assert "roots.pem: No such file" in await cause(get(url))
    file.write_text("not one")
    assert "no certificate in PEM format" in await cause(get(url))
    trustme.CA().cert_pem.write_to_path(file)
    assert "root certificate of its issuer, such as your company's proxy, to SSL_CERT" in await cause(get(url))


def test_a_python_with_no_certificates_of_its_own_still_has_some(monkeypatch):
    make = certificates._context.__wrapped__
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda _: None)
    monkeypatch.setattr(sys, "platform", "linux")
    assert make("", "").cert_store_stats()["x509_ca"] > 50
    monkeypatch.setattr(sys, "platform", "darwin")
    assert type(make("", "")) is truststore.SSLContext


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_exempt"),
    [
        ("*", "https://slack.com", True),
        ("a.test, *", "https://slack.com", True),
        ("a.test Slack.com", "wss://wss-primary.slack.com/link", True),
        (".slack.com", "https://slack.com", True),
        ("*.slack.com", "https://files.slack.com", True),
        ("slack.com", "https://notslack.com", False),
        ("slack.com:443", "https://slack.com", True),
        ("slack.com:8443", "https://slack.com", False),
        ("https://slack.com/", "https://slack.com", True),
        ("10.0.0.0/8", "http://10.1.2.3:8080", True),
        ("10.0.0.0/8,::1,[,a:b,.", "http://11.1.2.3", False),
        ("fd00::/8", "http://[fd00::1]", True),
        ("[fd00::1]:80", "http://[fd00::1]", True),
        ("", "http://localhost:11434", True),
        ("", "http://127.0.0.1:8080", True),
    ],
)
def test_what_no_proxy_covers(no_proxy, url, is_exempt, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (Proxies().for_url(url) is None) == is_exempt


def test_which_variable_counts(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "a.test:1")
    assert Proxies().for_url("https://slack.com") is None
    assert Proxies(either_scheme=True).for_url("https://slack.com").variable == "HTTP_PROXY"
    for variable in ("ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(variable, f"{variable.swapcase()}.test:1")
        assert Proxies().for_url("wss://slack.com").variable == variable
    monkeypatch.setenv("ALL_PROXY", "ftp://a.test")
    monkeypatch.delenv("all_proxy")
    monkeypatch.delenv("HTTP_PROXY")
    assert Proxies().for_url("https://slack.com")
    with pytest.raises(BadVariable, match="ALL_PROXY"):
        Proxies().for_url("http://slack.com")
