from tests.support.teams import chat
