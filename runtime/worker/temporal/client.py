"""How to reach Temporal."""

import asyncio
import logging
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, TLSConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import HttpConnectProxyConfig, RPCError

from handrail.network.proxies import Proxy, opt_in_advice
from handrail.runtime.ids import run_name
from handrail.runtime.worker.temporal.workflow import WAKE, WORKFLOW

CALL_TIMEOUT = timedelta(seconds=5)
FAILURES = (RPCError, RuntimeError, TimeoutError)
"""What a call to Temporal raises when it cannot be made."""

# The SDK has one class of error for every failure to connect, whose text quotes the error of its TLS library.
_ABOUT_TLS = {
    "NotValidForName": "Its certificate is for another name. Set temporal.tls_server_name to that name.",
    "InvalidCertificate(Expired": "Its certificate has expired. Check this machine's clock, or have it renewed.",
    "InvalidCertificate": "Its certificate cannot be verified. Set temporal.tls_ca to the certificate of its issuer.",
    "NativeCertsNotFound": "This machine trusts no certificates. Correct SSL_CERT_FILE, or set temporal.tls_ca.",
    "InvalidContentType": "It does not speak TLS. Remove api_key and the settings of TLS from [temporal].",
}


@dataclass(frozen=True, kw_only=True)
class TemporalClient:
    address: str
    namespace: str
    task_queue: str
    heartbeat_seconds: float
    api_key: str | None = field(default=None, repr=False)
    tls: TLSConfig | bool = field(default=False, repr=False)
    proxy: Proxy | None = None

    @cached_property
    def _runtime(self) -> Runtime:
        """Routes the SDK's logs through ours. By default it prints each retry to standard output, with no redaction."""
        forwarding = LogForwardingConfig(logging.getLogger("temporalio"))
        logs = LoggingConfig(TelemetryFilter(core_level="ERROR", other_level="ERROR"), forwarding)
        return Runtime(telemetry=TelemetryConfig(logging=logs))

    async def connect(self) -> Client:
        proxy = HttpConnectProxyConfig(self.proxy.address, self.proxy.login) if self.proxy else None
        async with asyncio.timeout(CALL_TIMEOUT.total_seconds()):
            client = await Client.connect(
                self.address,
                namespace=self.namespace,
                api_key=self.api_key,
                tls=self.tls,
                runtime=self._runtime,
                http_connect_proxy_config=proxy,
            )
        await self.check(client)
        return client

    async def check(self, client: Client) -> None:
        request = DescribeNamespaceRequest(namespace=self.namespace)
        await client.workflow_service.describe_namespace(request, timeout=CALL_TIMEOUT)

    async def wake(self, client: Client, run_id: int) -> None:
        await client.start_workflow(
            WORKFLOW,
            args=[run_id, self.heartbeat_seconds],
            id=f"{self.task_queue}/{run_name(run_id)}",
            task_queue=self.task_queue,
            start_signal=WAKE,
            task_timeout=timedelta(seconds=min(self.heartbeat_seconds, 10)),
            rpc_timeout=CALL_TIMEOUT,
        )

    def complaint(self, error: BaseException) -> str:
        said = " ".join(str(error).partition("Stack backtrace")[0].split())
        if known := next((advice for words, advice in _ABOUT_TLS.items() if words in said), None):
            return f"Cannot use Temporal at {self.address}. {known}"
        if self.proxy and ("ConnectError" in said or isinstance(error, TimeoutError)):
            host = self.address.rpartition(":")[0]
            failure = self.proxy.failure(f"does not connect to {host}", host)
            return (
                f"Cannot use Temporal at {self.address}. {self.proxy.refuses_login() if ': 407' in said else failure}"
            )
        cause = said[:200].rstrip(".") or "no answer"
        advice = f"Check that it is running, and [temporal].{opt_in_advice()}"
        return f"Cannot use Temporal at {self.address} ({cause}). {advice}"
