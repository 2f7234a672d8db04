from tests.support.browsers import any_page, chromium, proxy
from tests.support.console import chat, site
