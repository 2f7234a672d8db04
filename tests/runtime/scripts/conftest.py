from tests.support.api import api, either, script
from tests.support.chats import telegram
