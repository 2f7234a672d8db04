"""Decides a message's intent, and whether to be sure of it."""

import re

from handrail.bot.intents.features import Features, is_question, is_small_talk, is_specific
from handrail.bot.intents.files import WEIGHTS, pattern
from handrail.bot.intents.model import LinearModel
from handrail.bot.intents.normaliser import Normaliser
from handrail.bot.intents.reading import Intent, Reading
from handrail.bot.intents.rules import Rules

# Only the two ends of a longer message are read, which bounds the time. People put their request first or last.
_MOST_CHARACTERS = 240
# Missing a progress question costs more than answering one that was not asked.
_STATUS_HEAD_START = 0.35
# A question about nothing else in particular, put to this bot, is most likely about the run.
_QUESTION_HEAD_START = 0.6
_SURE_MARGIN = 0.45
_REVERSAL = re.compile(pattern("reversal"), re.IGNORECASE)


class Classifier:
    """Reads the intent of a message. It loads its data once and keeps no state, so one can serve every chat."""

    def __init__(self, model: LinearModel | None = None) -> None:
        self._normaliser = Normaliser()
        self._rules = Rules()
        self._features = Features()
        self._model = model or LinearModel.load(WEIGHTS)

    def read(self, text: str) -> Reading:
        text = text.strip()
        if not text:
            return Reading(Intent.OTHER, sure=True)
        normalised = self._normaliser.normalise(_ends(text))
        read_whole = max(len(text), len(normalised)) <= _MOST_CHARACTERS
        if read_whole and (control := self._rules.match(normalised)):
            return Reading(control, sure=True)

        features = self._features.extract(_ends(normalised))
        scores = self._model.scores(features)
        small_talk = is_small_talk(features)
        head_start = _QUESTION_HEAD_START if is_question(features) and not small_talk else _STATUS_HEAD_START
        intent = max(Intent, key=lambda each: scores[each] + (head_start if each is Intent.STATUS else 0))
        # Someone who asks to undo the work wants the opposite of resuming it.
        if intent is Intent.RESUME and asks_for_a_reversal(_ends(text)):
            return Reading(Intent.OTHER, sure=False, specific=is_specific(features))
        margin = scores[intent] - max(score for rival, score in scores.items() if rival is not intent)
        may_be_sure = intent is Intent.OTHER or not (intent.is_control or small_talk)
        return Reading(intent, read_whole and may_be_sure and margin >= _SURE_MARGIN, is_specific(features))


def asks_for_a_reversal(text: str) -> bool:
    return bool(_REVERSAL.search(text))


def _ends(text: str) -> str:
    half = _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]} {text[-half:]}"
