"""Finds the mentions in a paragraph, for a platform that can make them notify people."""

from handrail.adapters.messages import Place, Text


def pieces(paragraph: Text, platform: str) -> list[tuple[str, str]]:
    """Cut the text at its mentions. Each piece comes with the platform's own id of whoever it mentions, if anyone."""
    found, rest = [], paragraph.text
    for mention in paragraph.mentions:
        person = Place(mention.person)
        if person.platform == platform and mention.label and mention.label in rest:
            before, label, rest = rest.partition(mention.label)
            found += [(before, ""), (label, person.native_id)]
    return [(text, person) for text, person in [*found, (rest, "")] if text]
