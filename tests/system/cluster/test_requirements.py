"""A PostgreSQL or Temporal that `serve` could not use: the doctor finds it, and both give the fix."""

import pytest

from handrail.bot.cli.doctor.command import examine
from handrail.storage.errors import StorageError
from handrail.storage.store import Store
from tests.support.fakes.proxies import FakeProxy
from tests.support.servers import PgBouncer

pytestmark = pytest.mark.cluster


@pytest.fixture
def errors(tmp_path, monkeypatch):
    async def errors(url, temporal=""):
        (tmp_path / "handrail.toml").write_text(f'tasks = []\ndatabase = "{url}"\n{temporal}')
        return [each.text async for each in examine(tmp_path / "handrail.toml", replay=False) if each.level == "error"]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return errors


async def open_and_close(url):
    async with Store.open(url):
        pass


@pytest.mark.parametrize(
    ("has_tables", "sql", "words"),
    [
        (False, "REVOKE CREATE ON SCHEMA public FROM PUBLIC", "GRANT USAGE, CREATE ON SCHEMA public TO"),
        (False, "REVOKE ALL ON SCHEMA public FROM PUBLIC", "GRANT USAGE, CREATE ON SCHEMA public TO"),
        (True, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}", "GRANT ALL ON ALL TABLES"),
        (True, "GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}; REVOKE UPDATE ON runs FROM {role}", "table runs"),
        (
            True,
            "GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}; GRANT ALL ON SCHEMA public TO {role};"
            "UPDATE handrail_format SET migrations = 1",
            "must be migrated",
        ),
        (True, "ALTER ROLE {role} SET default_transaction_read_only = on", "read-only"),
        (True, "ALTER ROLE {role} CONNECTION LIMIT 4", "CONNECTION LIMIT"),
    ],
)
async def test_a_role_that_lacks_a_right(postgres, errors, has_tables, sql, words):
    owners = postgres.new_database()
    role = f"user_of_{owners.rpartition('/')[2]}"
    if has_tables:
        await open_and_close(owners)
    postgres.run(f"CREATE ROLE {role} LOGIN; {sql.format(role=role)}", owners)
    [error] = await errors(url := owners.replace("handrail:", f"{role}:"))
    with pytest.raises(StorageError) as refusal:
        await open_and_close(url)
    assert words in error and error == str(refusal.value)
    if "run: " in error and "migrated" not in error:
        postgres.run(error.partition("run: ")[2].rstrip("."), owners)
        assert await errors(url) == []
        await open_and_close(url)


@pytest.mark.parametrize("mode", ["session", "transaction", "statement"])
@pytest.mark.parametrize("round_robin", [0, 1])
async def test_only_session_mode_will_do_in_pgbouncer(postgres, errors, mode, round_robin):
    with PgBouncer(postgres, pool_mode=mode, server_round_robin=round_robin) as pooler:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{pooler.port}/")
        pooler.fill_pool(url)
        if mode == "session":
            assert await errors(url) == []
            return await open_and_close(url)
        [error] = await errors(url)
        assert "pool_mode = session" in error
        with pytest.raises(StorageError, match="pool_mode = session"):
            await open_and_close(url)


async def test_a_cache_that_cannot_be_written(postgres, errors, tmp_path):
    (tmp_path / "cache").touch()
    [error] = await errors(postgres.new_database())
    assert "XDG_CACHE_HOME" in error


async def test_temporal_behind_tls_and_a_proxy(postgres, temporal, errors, certificate, monkeypatch):
    async def said(address, *lines):
        return " ".join(await errors(url, "\n".join(["[temporal]", f'address = "{address}"', *lines])))

    url, trusting, named = postgres.new_database(), 'tls_ca = "company.pem"', 'tls_server_name = "site.test"'
    monkeypatch.delenv("SSL_CERT_FILE")
    certificate.set_alpn_protocols(["h2"])
    async with (
        FakeProxy("tls", context=certificate, behind=temporal.port) as front,
        FakeProxy("http", login=("ann", "s3cret-one")) as proxy,
    ):
        assert "temporal.tls_server_name" in await said(f"localhost:{front.port}", trusting)
        assert await said(f"localhost:{front.port}", trusting, named) == ""
        assert "temporal.tls_ca" in await said(front.address, named)
        assert "must be a certificate" in await said(front.address, 'tls_ca = "handrail.toml"')
        assert "the key of tls_cert" in await said(front.address, 'tls_cert = "company.pem"', 'tls_key = "company.pem"')
        monkeypatch.setenv("HANDRAIL_USE_PROXY", "1")
        for value, words in [
            (f"ann:s3cret-two@{proxy.address}", "refuses the user name and password"),
            (f"socks5://{proxy.address}", "add site.test to NO_PROXY"),
        ]:
            monkeypatch.setenv("HTTPS_PROXY", value)
            assert words in (error := await said(f"site.test:{front.port}", trusting)) and "s3cret" not in error
        monkeypatch.delenv("HANDRAIL_USE_PROXY")
        assert await said(temporal.address) == ""
        monkeypatch.setenv("HANDRAIL_USE_PROXY", "1")
        monkeypatch.setenv("HTTPS_PROXY", f"ann:s3cret-one@{proxy.address}")
        assert await said(f"site.test:{front.port}", trusting) == "" and "site.test" in proxy.hosts
