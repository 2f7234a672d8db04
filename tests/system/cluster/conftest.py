from tests.support.cluster import desk, machines, temporal
from tests.support.processes import compiled_once
