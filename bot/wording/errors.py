"""An error in plain words. Its class is named only in the records, or when it has nothing else to say."""

import re
from collections.abc import Mapping
from typing import Any

from handrail.bot.wording.catalogue import Words

MISTAKES_IN_CODE = frozenset(
    {"AttributeError", "ImportError", "IndexError", "KeyError", "ModuleNotFoundError", "NameError", "SyntaxError"}
    | {"TypeError", "UnboundLocalError", "Unstorable", "ZeroDivisionError"}
)

_SAYS_NOTHING = ("NotSo", "CommandFailed", "CommandStopped")
_WITHOUT_A_MESSAGE = {"Timeout": "error.timed_out", "Connect": "error.no_connection", "Assertion": "error.assertion"}
# The runtime, its checks, pydantic and the operating system word these in English, and that is how they are stored.
_KNOWN = [
    (re.compile(pattern, re.DOTALL), key)
    for pattern, key in {
        r"no result within (?P<seconds>\S+) s": "error.no_result",
        r"exit code (?P<code>-?\d+)(?:: |$)(?P<output>.*)": "error.exit",
        r"it exited with (?P<code>-?\d+), not (?P<expected>\d+)(?:: |$)(?P<output>.*)": "error.other_exit",
        r"a stop ended the command": "error.stopped",
        r"it called sys\.exit\((?:None|(?P<code>.*))\)": "error.called_exit",
        r"there is no file (?P<path>\S+)": "error.no_file",
        r"\[Errno 2\] No such file or directory: (?P<path>.+)": "error.no_path",
        r"\[Errno 13\] Permission denied: (?P<path>.+)": "error.no_access",
        r"(?P<path>\S*[./]\S+) is empty": "error.empty_file",
        r"(?P<where>\S+) does not contain (?P<text>['\"].*)": "error.lacks",
        r"(?P<path>.+) has the SHA-256 \w+, not \S+": "error.other_content",
        r"(?P<address>http\S+) answered (?P<status>\d+), not (?P<expected>\d+)": "error.other_status",
        r"(?P<commit>[0-9a-f]{7,64}) is not on (?P<branch>\S+)": "error.not_on_branch",
        r"the address must start with http:// or https://": "error.not_an_address",
        r"Input should be greater than (?P<limit>\S+)": "error.more_than",
        r"Input should be greater than or equal to (?P<limit>\S+)": "error.at_least",
        r"Input should be less than (?P<limit>\S+)": "error.less_than",
        r"Input should be less than or equal to (?P<limit>\S+)": "error.at_most",
        r"Input should be a multiple of (?P<limit>\S+)": "error.multiple",
        r"\w+ should have at least (?P<limit>\d+) (?:character|item).*": "error.too_short",
        r"\w+ should have at most (?P<limit>\d+) (?:character|item).*": "error.too_long",
        r"Decimal input should have no more than (?P<limit>\d+) decimal places?": "error.decimals",
        r"Decimal input should have no more than (?P<limit>\d+) digits? in total": "error.digits",
        r"String should match pattern (?P<pattern>.+)": "error.pattern",
        r"Input should have timezone info": "error.needs_zone",
        r"Input should not have timezone info": "error.needs_no_zone",
        r"(?:Input should|it must) be a finite number": "error.finite",
        r"Model token limit \(.*?\) exceeded .*": "cut_off.before_any_answer",
        r"Content filter triggered\..*?Refusal: ['\"](?P<text>.*?)['\"](?:, body:.*)?": "cut_off.refused",
        r"Content filter triggered\..*": "cut_off.filtered",
        r"The model's tool call was cut off twice \(length\).*": "cut_off.call_length",
        r"The model's tool call was cut off twice \(content_filter\).*": "cut_off.call_content_filter",
        r"The stream ended before the answer did\.": "agent.stream_ended",
        r"Exceeded maximum output retries .*": "agent.no_usable_answer",
        r"Tool '(?P<name>.+?)' exceeded max retries .*": "agent.bad_calls",
        r"the MCP server “(?P<name>.+?)” cannot be reached(?:: |\. It last printed: )(?P<why>.*)": "agent.unreachable",
        r"the MCP server “(?P<name>.+?)” did not answer(?:: |\. It last printed: )(?P<why>.*)": "agent.unanswered",
        r"(?:Value error|Assertion failed), (?P<text>.+)": "error.own_words",
    }.items()
]


def error_text(words: Words, error: Mapping[str, Any]) -> str:
    """Words an error from its stored `type` and `message`."""
    kind, message = str(error["type"]), str(error.get("message", ""))
    if words.detailed and kind not in _SAYS_NOTHING:
        return f"{kind}: {in_own_words(words, message)}".removesuffix(": ")
    if kind == "SystemExit":  # its message is often only a number
        return words("error.called_exit", code=message if re.fullmatch(r"-?\d*", message) else f'"{message}"')
    if not message:
        return next((words(key) for part, key in _WITHOUT_A_MESSAGE.items() if part in kind), kind)
    is_only_a_key = kind == "KeyError" and len(message.split()) <= 3
    return words("error.not_found", what=message) if is_only_a_key else in_own_words(words, message)


def kind_line(words: Words, detail: Mapping[str, Any]) -> str:
    """Names the class that `error_text` leaves out, for whoever has asked for the details."""
    kind = (detail.get("error") or detail).get("type", "")
    return words("error.kind", type=kind) if kind and kind not in _SAYS_NOTHING else ""


def in_own_words(words: Words, message: str) -> str:
    """Rewords a message that Handrail or one of its libraries wrote. Any other is the task's own, and stays so."""
    for pattern, key in _KNOWN:
        if match := pattern.fullmatch(message):
            return words(key, **match.groupdict("")).rstrip(":： ")
    return message
