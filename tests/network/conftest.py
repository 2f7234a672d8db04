from tests.support.fakes.proxies import certificate
