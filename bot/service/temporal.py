"""Makes a Temporal client from the `[temporal]` section. The SDK is imported only when one is made."""

from pathlib import Path
from typing import TYPE_CHECKING

from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Temporal
from handrail.runtime.base.extras import install_command

if TYPE_CHECKING:
    from handrail.runtime.worker.temporal.client import TemporalClient


def temporal_client(section: Temporal, folder: Path) -> "TemporalClient":
    def content(key: str) -> bytes | None:
        try:
            return (folder / path.expanduser()).read_bytes() if (path := getattr(section, key)) else None
        except OSError as error:
            raise SetupError(f"Cannot read temporal.{key}, {error.filename}: {error.strerror}.") from None

    try:
        from temporalio.client import TLSConfig

        from handrail.runtime.worker.temporal.client import TemporalClient
    except ImportError as error:
        raise SetupError(f"[temporal] needs the extra `cluster` ({error}): {install_command('cluster')}") from None
    authority, certificate, key = map(content, ("tls_ca", "tls_cert", "tls_key"))
    tls = TLSConfig(server_root_ca_cert=authority, client_cert=certificate, client_private_key=key)
    return TemporalClient(
        address=section.address,
        namespace=section.namespace,
        task_queue=section.task_queue,
        heartbeat_seconds=section.heartbeat_seconds,
        api_key=section.api_key.get_secret_value() if section.api_key else None,
        tls=tls if section.tls or section.api_key or authority or certificate else False,
    )
