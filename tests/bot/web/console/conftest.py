from tests.support.console import chat, site
