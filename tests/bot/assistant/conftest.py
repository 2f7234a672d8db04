from tests.support.agents import gate, ledger, no_backoff, provider, till, url
