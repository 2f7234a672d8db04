"""Which certificate authorities an outgoing connection trusts."""

import os
import ssl
import sys
from functools import cache

from handrail.network.errors import BadVariable, NetworkError

VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")

_OUT_OF_DATE = (9, 10)
_WRONG_NAME = (62, 64)
"""These and those above are OpenSSL's X509_V_ERR codes."""


def ssl_context() -> ssl.SSLContext:
    return _context(*(os.environ.get(name, "") for name in VARIABLES))


@cache  # Reading the certificates is most of the cost of making a client.
def _context(file: str, folder: str) -> ssl.SSLContext:
    if sys.platform == "darwin" and not (file or folder):
        import truststore

        # python.org's Python comes with no certificates, and a company puts its own in the keychain.
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # From Python 3.13, create_default_context() is too strict for the roots of many companies' proxies.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_default_certs()
    if file:
        try:
            context.load_verify_locations(os.path.expanduser(file))  # OpenSSL would skip a bad file in silence
        except OSError as error:
            cause = "it holds no certificate in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
            raise BadVariable(f"Cannot use SSL_CERT_FILE, {file}: {cause}. Correct it, or unset it.") from None
    elif not folder:
        import certifi

        context.load_verify_locations(certifi.where())  # for a system that has none, such as a bare container
    return context


def untrusted(host: str, error: ssl.SSLCertVerificationError) -> NetworkError:
    code, cause = getattr(error, "verify_code", None), getattr(error, "verify_message", None) or str(error)
    if code in _OUT_OF_DATE:
        fix = "Check this machine's clock, or have the certificate renewed."
    elif code in _WRONG_NAME:
        fix = "Use the name that is on the certificate, or check what answers at that address."
    elif file := os.environ.get("SSL_CERT_FILE"):
        fix = f"Add the root certificate of its issuer, such as your company's proxy, to SSL_CERT_FILE, {file}."
    else:
        fix = "Set SSL_CERT_FILE to a PEM file with the root certificate of its issuer, such as your company's proxy."
    return NetworkError(f"The certificate of {host} cannot be verified ({cause.rstrip('.')}). {fix}")
