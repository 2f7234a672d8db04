import pytest

from handrail.bot.intents import Classifier


@pytest.fixture(scope="session")
def classifier() -> Classifier:
    return Classifier()
