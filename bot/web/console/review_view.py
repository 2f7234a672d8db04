"""One version of a review, with nothing cut from its content."""

import json
from dataclasses import dataclass

from handrail.adapters.messages import Text
from handrail.bot.wording import reviews as wording
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.content import content_text
from handrail.bot.wording.layout import as_text, task_text
from handrail.runtime.values.files import File, files_in
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.tables import reviews
from handrail.storage.transaction import Tx


@dataclass(frozen=True)
class ReviewView:
    review: Review
    outcome: str
    """What became of the review. It is empty while the review is open."""
    changes: list[str]
    content: tuple[Text, ...]
    files: list[File]
    pins: str


def review_view(tx: Tx, words: Words, review: Review) -> ReviewView:
    content, is_open = json.loads(reviews.content(tx, review.id)), review.state is ReviewState.OPEN
    text = content_text(words, content)
    blocks, too_long_for_chat = task_text(words, text, review.id)
    pins = [words("review.pin", name=pin.name, version=as_text(pin.version)) for pin in review.pins]
    return ReviewView(
        review=review,
        outcome="" if is_open else wording.outcome(words, review),
        changes=wording.difference(tx, words, review, content),
        content=(Text(text),) if too_long_for_chat else blocks,
        files=files_in(content),
        pins=words("review.pins", pins=words("separator").join(pins)) if pins else "",
    )
