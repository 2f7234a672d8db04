"""Measures the plain-language classifier on labelled messages: python benchmarks/intents.py [FILE.tsv]"""

import argparse
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from handrail.bot.intents import Classifier, Intent
from handrail.bot.intents.files import read_examples
from handrail.bot.intents.training import unseen

HELD_OUT = Path(__file__).parent / "data" / "intents-held-out.tsv"
LONG_MESSAGES = [(unit * 8000)[:8000] for unit in ("is it done yet? ", "现在到哪了还差哪一步", "stop ", "a", " ?")]


def share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes) / len(outcomes):.1%} ({sum(outcomes)} of {len(outcomes)})" if outcomes else "none to judge"


def milliseconds(classifier: Classifier, text: str) -> float:
    """The median of a few readings, so that another process's turn on the CPU is not counted."""
    durations = []
    for _ in range(5):
        started = time.perf_counter()
        classifier.read(text)
        durations.append(time.perf_counter() - started)
    return statistics.median(durations) * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=HELD_OUT, help="a TSV with the columns intent and text")
    parser.add_argument("--mistakes", action="store_true", help="list the messages that were read wrongly")
    arguments = parser.parse_args()
    try:
        labelled = read_examples(arguments.file)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    examples = unseen(labelled)
    if not examples:
        parser.error(f"{arguments.file} has no messages that are not training examples")

    started = time.perf_counter()
    classifier = Classifier()
    load_seconds = time.perf_counter() - started
    results = [(example, classifier.read(example.text)) for example in examples]
    mistakes = [(example, reading) for example, reading in results if reading.intent is not example.intent]
    # A wrong sure control counts even on a message that is also a training example.
    every_reading = [(intent, classifier.read(text)) for intent, text in labelled]
    wrong_controls = sum(
        read.sure and read.intent.is_control and read.intent is not intent for intent, read in every_reading
    )
    questions = [reading for example, reading in results if example.intent is Intent.STATUS]
    controls = [(example, reading) for example, reading in results if example.intent.is_control]
    others = [reading for example, reading in results if example.intent is Intent.OTHER]
    times = [milliseconds(classifier, example.text) for example in examples]

    figures = {
        "Messages": f"{len(examples)}, leaving out {len(labelled) - len(examples)} that are training examples",
        "Overall accuracy": share([reading.intent is example.intent for example, reading in results]),
        "Status recall": share([reading.intent is Intent.STATUS for reading in questions]),
        "Status and sure": share([reading.intent is Intent.STATUS and reading.sure for reading in questions]),
        "Other, read as a sure question": share(
            [reading.sure and reading.intent in (Intent.STATUS, Intent.HISTORY) for reading in others]
        ),
        "Controls, right and sure": share(
            [reading.sure and reading.intent is example.intent for example, reading in controls]
        ),
        "Wrong sure controls": str(wrong_controls),
        "Time a message": f"mean {statistics.mean(times):.3f} ms, slowest {max(times):.3f} ms",
        "Time for 8,000 characters": f"slowest {max(milliseconds(classifier, text) for text in LONG_MESSAGES):.3f} ms",
        "Time to load": f"{load_seconds:.3f} s",
    }
    for name, figure in figures.items():
        print(f"{name:<32}{figure}")
    if arguments.mistakes:
        for example, reading in mistakes:
            print(f"{example.intent} read as {reading.intent} ({'sure' if reading.sure else 'guess'}): {example.text}")
    return 1 if wrong_controls else 0


if __name__ == "__main__":
    sys.exit(main())
