import pytest

from tests.adapters.rigs import NETWORK_RIGS, RIGS, rig_fixture

rig = rig_fixture(*RIGS)
network = rig_fixture(*NETWORK_RIGS)
# Sending is the same in both modes of a platform.
platform = rig_fixture("slack-socket", "telegram-polling")
slack = rig_fixture("slack-socket")
slack_http = rig_fixture("slack-http")
any_slack = rig_fixture("slack-socket", "slack-http")
telegram = rig_fixture("telegram-polling")
telegram_webhook = rig_fixture("telegram-webhook")
any_telegram = rig_fixture("telegram-polling", "telegram-webhook")
