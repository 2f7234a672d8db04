from tests.support.processes import compiled_once
