"""Makes features of single clauses, so that a request counts for as much inside a long message as on its own.

The names in this module are concepts from `concepts.toml`, which all languages share. They are not English words.
"""

from collections.abc import Iterator, Sequence

_CONTROLS = frozenset({"stop", "hold", "resume", "take_over", "human"})
# A bare order may contain these concepts besides its verb.
_ORDER_WORDS = frozenset(
    {"the", "a", "my", "it", "run", "work", "now", "at_once", "first", "again", "take_object", "fetch", "to", "ba"}
    | {"le", "of", "whole", "modal", "you", "we", "want", "asks"}
)
_QUESTION_OPENERS = frozenset({"be", "past", "how", "when", "who", "any"})
_QUESTION_WORDS = frozenset(
    {"asks", "wonder", "what", "where", "which", "why", "how_about", "how_far", "how_long", "how_many"}
)


def clause_features(concepts: Sequence[str]) -> Iterator[str]:
    for clause in _clauses(concepts):
        mood = _mood(clause)
        yield from (f"mood:{mood}", f"opens:{clause[0]}", f"closes:{clause[-1]}")
        yield from (f"opens:{' '.join(clause[:2])}", f"closes:{' '.join(clause[-2:])}")
        yield from (f"mood:{mood} {concept}" for concept in clause)
        if _ORDER_WORDS.issuperset(set(clause) - _CONTROLS):
            yield from (f"order:{concept}" for concept in clause if concept in _CONTROLS)


def _clauses(concepts: Sequence[str]) -> list[list[str]]:
    clauses: list[list[str]] = [[]]
    for concept in concepts:
        if concept not in ("comma", "but"):
            clauses[-1].append(concept)
        if concept in ("comma", "but", "asks"):
            clauses.append([])
    return [clause for clause in clauses if clause]


def _mood(clause: Sequence[str]) -> str:
    if "condition" in clause:
        return "conditional"
    if "dont" in clause:
        return "forbidding"
    # "Could you stop it?" has only the form of a question.
    if clause[0] == "modal" and "it" not in clause[:2] and not _CONTROLS.isdisjoint(clause[1:3]):
        return "ordering"
    # Some languages, such as Chinese, also ask a question by ending on a negative.
    if clause[0] in _QUESTION_OPENERS or clause[-1] == "not" or not _QUESTION_WORDS.isdisjoint(clause):
        return "asking"
    return "requesting" if clause[0] == "make" else "stating"
