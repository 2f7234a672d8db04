"""`handrail classify` prints the intent of each line of standard input."""

import json
import sys

from handrail.bot.intents import Classifier


def classify_lines(as_json: bool) -> None:
    classifier = Classifier()
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as lines:
        for line in lines:
            reading = classifier.read(line.strip())
            confidence = "sure" if reading.sure else "guess"
            fields = {"intent": reading.intent, "confidence": confidence}
            print(json.dumps(fields) if as_json else "\t".join(fields.values()), flush=True)
