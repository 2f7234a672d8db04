"""Makes a Temporal client from the `[temporal]` section. The SDK is imported only when one is made."""

import ssl
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Temporal
from handrail.network.errors import BadVariable
from handrail.network.proxies import Proxies, Proxy
from handrail.runtime.base.extras import install_command

if TYPE_CHECKING:
    from handrail.runtime.worker.temporal.client import TemporalClient


def temporal_client(section: Temporal, folder: Path) -> "TemporalClient":
    try:
        from temporalio.client import TLSConfig

        from handrail.runtime.worker.temporal.client import TemporalClient
    except ImportError as error:
        raise SetupError(f"[temporal] needs the extra `cluster` ({error}): {install_command('cluster')}") from None
    files = _tls_files(section, folder)
    uses_tls = bool(section.tls or section.api_key or section.tls_server_name or files)
    tls = TLSConfig(
        server_root_ca_cert=files.get("tls_ca"),
        client_cert=files.get("tls_cert"),
        client_private_key=files.get("tls_key"),
        domain=section.tls_server_name,
    )
    return TemporalClient(
        address=section.address,
        namespace=section.namespace,
        task_queue=section.task_queue,
        heartbeat_seconds=section.heartbeat_seconds,
        api_key=section.api_key.get_secret_value() if section.api_key else None,
        tls=uses_tls and tls,
        proxy=_proxy(section.address),
    )


def _tls_files(section: Temporal, folder: Path) -> dict[str, bytes]:
    """Each file is tried here, since the SDK would report a wrong one as a failure to connect."""
    given = {key: getattr(section, key) for key in ("tls_ca", "tls_cert", "tls_key")}
    paths = {key: folder / path.expanduser() for key, path in given.items() if path}
    files, trial = {}, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for key, path in paths.items():
        try:
            files[key] = path.read_bytes()
            if key == "tls_key":
                trial.load_cert_chain(paths["tls_cert"], path, password=lambda: "")
            else:
                trial.load_verify_locations(path)
        except ssl.SSLError:
            wanted = "the key of tls_cert, with no passphrase," if key == "tls_key" else "a certificate"
            raise SetupError(f"Cannot use temporal.{key}, {path}. It must be {wanted} in PEM format.") from None
        except OSError as error:
            raise SetupError(f"Cannot read temporal.{key}, {path}: {error.strerror}.") from None
    return files


def _proxy(address: str) -> Proxy | None:
    try:
        proxy = Proxies(is_internal=True).for_url(f"https://{address}")
    except BadVariable as error:
        raise SetupError(str(error)) from None
    if proxy and proxy.scheme != "http":
        host = address.rpartition(":")[0]
        raise SetupError(
            f"{proxy} cannot carry Temporal. Set HTTPS_PROXY to an http:// proxy, or add {host} to NO_PROXY."
        )
    return proxy
