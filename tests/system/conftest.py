from tests.support.processes import fake, here
