"""The last line of a model's answer that was cut off. It travels with the text, so that no reader can miss it."""

MARKS = {
    "length": "\n\n[Cut off: the model reached its output limit.]",
    "content_filter": "\n\n[Cut off: the provider's content filter stopped the answer.]",
}


def without_mark(text: str) -> tuple[str, str]:
    """Returns the text without its marks, and why it was cut off, or "" if it was not."""
    why = next((why for why, mark in MARKS.items() if mark.lstrip() in text), "")
    for mark in MARKS.values() if why else ():
        text = text.replace(mark, "").replace(mark.lstrip(), "")
    return text, why
