from tests.support.cluster import desk, machines, temporal
from tests.support.fakes.proxies import certificate
from tests.support.processes import compiled_once
