"""The messages that pass between a held run's requester and its operators."""

from handrail.adapters.messages import Card, Text
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import attached
from handrail.runtime.ids import run_name
from handrail.runtime.values.files import files_in
from handrail.storage.records.events import Event


def for_guest(words: Words, reply: Event) -> Card:
    """It says that a person wrote it, but not who."""
    text, title = reply.detail["text"], words("passed_on.to_guest", run=run_name(reply.run_id))
    return Card(title, (Text(text),) if text else (), files=attached(files_in(reply.detail.get("files"))))
