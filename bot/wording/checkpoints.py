"""Words a checkpoint, with one line for each of its six parts."""

from collections import Counter

from handrail.bot.wording.actions import finding
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import as_text, tallied
from handrail.bot.wording.names import call_name
from handrail.runtime.state.checkpoint import Checkpoint, Condition, Receipt

SHOWN = 5


def checkpoint_lines(words: Words, checkpoint: Checkpoint, shown: int = SHOWN) -> list[str]:
    phase = checkpoint.phase
    where = [
        words(f"state.{phase.state}"),
        words("status.round", round=phase.round) if phase.round > 1 else "",
        words("checkpoint.at", name=call_name(words, phase.at)) if phase.at and not phase.state.final else "",
    ]
    done = checkpoint.actions_done[-shown:]
    names = tallied(Counter(call_name(words, name) for name in done))
    unlisted = checkpoint.earlier_actions + len(checkpoint.actions_done) - len(done)
    receipts = [_receipt(words, receipt) for receipt in checkpoint.receipts[-shown:]]
    listed = [item for item in checkpoint.open_items if item.kind != "more_unknown"]
    in_doubt = sum(item.count for item in checkpoint.open_items if item.kind == "more_unknown")
    items = [words(f"open.{item.kind}", name=call_name(words, item.name), count=item.count) for item in listed]
    conditions = [_condition(words, item) for item in checkpoint.resume_conditions]
    parts = {
        "goal": clip(checkpoint.goal, 200),
        "phase": words("separator").join(filter(None, where)),
        "actions": words.names(names, len(names) + unlisted),
        "receipts": _with_the_rest_counted(words, receipts, unlisted),
        "open": words.names(items[:shown], len(items) + in_doubt),
        "conditions": _with_the_rest_counted(words, conditions[-shown:], len(conditions[:-shown]) + in_doubt),
    }
    return [words(f"checkpoint.{part}", text=text or words("checkpoint.none")) for part, text in parts.items()]


def _with_the_rest_counted(words: Words, parts: list[str], others: int) -> str:
    text = words("list_break").join(parts)
    return words("and_more", names=text, count=others) if others else text


def _receipt(words: Words, receipt: Receipt) -> str:
    text = f"{call_name(words, receipt.action)} → {finding(words, receipt.receipt, 80) or words('checkpoint.none')}"
    if not receipt.attested_by:
        return text
    return words("checkpoint.attested", receipt=text, who=words.person(receipt.attested_by))


def _condition(words: Words, condition: Condition) -> str:
    name = words.person(condition.name) if condition.kind == "role" else call_name(words, condition.name)
    return words(f"condition.{condition.kind}", name=name, version=clip(as_text(condition.version), 40))
