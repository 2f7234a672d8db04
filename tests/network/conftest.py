import ssl

import pytest
import trustme


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    """A server's context for site.test and 127.0.0.1, from a company's own authority that SSL_CERT_FILE names."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.test", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
    return context
