"""Reads a typed message or a button's data as a `Command`.

A message is tried as a known sentence, then as a command word with arguments, and last as plain language, which the
classifier reads. Each command's own parser decides whether the arguments fit.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Message
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.phrases import command_words, pattern, patterns_by_verb
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.conversation.text import PUNCTUATION, UNSPACED, fold, is_a_code, name_among, named_run
from handrail.bot.intents import Classifier
from handrail.bot.intents.inquiry import InquiryReader
from handrail.bot.intents.reading import Intent
from handrail.bot.locales import DEFAULT, LANGUAGES, language_of, other_language_in
from handrail.bot.wording.layout import tag_of

_SLASH = re.compile(r"[/／](?:handrail\b\s*)?", re.IGNORECASE)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_WHOLE_CODE = re.compile(r"(```|`)((?:(?!\1).)+)\1", re.DOTALL)
_MARKED = re.compile(r"(?<!\S)(?:`([^`\n]+)`|\*([^*\n]+)\*)(?!\S)")
_ARGUMENT = re.compile(r"[Rr][0-9]+|\w+=\S+( \w+=\S+)*")
_FIRST_CONTACT = pattern("{first_contact}?")
_WORD_GAP = pattern("{word_gap}", re.IGNORECASE)
_EVERYTHING = pattern("{everything}")
_CLAUSE_END = re.compile(r"[,.;:!?\n\u2014\u3002\uff0c\uff01\uff1a\uff1b\uff1f]")
_BUTTON = re.compile(r"([a-z]+) ([a-z]+)(?: R([0-9]{1,18}))?(?: ([-@=.0-9a-z ]+))?")


class CommandReader:
    def __init__(
        self,
        classifier: Classifier,
        task_names: Collection[str],
        scheduled: Collection[str] = (),
        is_a_members_name: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._is_a_members_name = is_a_members_name
        self._scheduled = scheduled
        self._classifier = classifier
        self._inquiries = InquiryReader()
        self._task_names = task_names
        self._words = command_words()
        self._sentences, self._guesses = patterns_by_verb("sentences"), patterns_by_verb("guesses")
        self._sentence_parsers = [spec.parse_sentence for spec in COMMANDS.values() if spec.parse_sentence]
        # Where no space ends a word, the longest command word that begins the message is taken.
        unspaced = sorted(filter(UNSPACED.match, self._words), key=len, reverse=True)
        first_word = "|".join([*map(re.escape, unspaced), "{first_word}"])
        self._first_word = pattern(rf"({first_word})([\s:：]*)(.*)", re.DOTALL)

    def read_message(self, message: Message, roles: Collection[str]) -> Command:
        """Quoted lines never choose the command. They can only be more text for a command that takes text."""
        read = partial(self.read, addressed=message.addressed, mentions=bool(message.mentions), roles=roles)
        if message.link_word and not is_a_code(message.link_word):  # It can only offer a task, with a Start button.
            task = name_among(self._task_names, message.link_word)
            return Command("offer", rest=tag_of(task)) if task else Command("help")
        if (own := message.own_words) == message.text:
            return read(own)
        if not own:  # Someone else's words do not show which language the sender reads.
            return Command(Intent.OTHER, plain=True)
        command, whole = read(own), read(message.text)
        quotations = COMMANDS[command.verb].quotations
        keeps_them = quotations == "kept" or (quotations == "kept_after_text" and command.rest)
        if not keeps_them or (whole.verb, whole.run) != (command.verb, command.run):
            return command
        # What else the message may mean is read from the sender's own words too.
        return replace(command, rest=whole.rest, sure=whole.sure and command.sure)

    def read(self, message: str, *, addressed: bool, mentions: bool = False, roles: Collection[str] = ()) -> Command:
        text = message.translate(_INVISIBLE).strip()
        # It, or a part of it, was copied from somewhere that shows commands as code or in bold.
        if whole_code := _WHOLE_CODE.fullmatch(text):
            text = whole_code[2].strip()
        if ("`" in text or "*" in text) and (unmarked := _MARKED.sub(self._unmarked, text)) != text:
            meant = self.read(unmarked, addressed=addressed, mentions=mentions, roles=roles)
            if not meant.plain:
                return meant
        slash = _SLASH.match(text)
        bare, explicit = text[slash.end() :] if slash else text, bool(slash)
        folded = fold(bare)
        whole, sure = folded.replace("’", "'").strip(PUNCTUATION), "?" not in folded
        if addressed and _FIRST_CONTACT.fullmatch(whole):  # Some clients send /start when a chat is opened.
            return Command("help")
        # A slash command is in the default language in every client, so it says nothing about the sender.
        assumed = None if explicit else DEFAULT
        language = other_language_in(bare) or assumed
        for verb, sentence in self._sentences.items():
            if sentence.fullmatch(whole):
                return Command(verb, sure=sure, language=language)
        line = CommandLine(
            text,
            whole,
            language,
            explicit,
            addressed,
            mentions,
            roles,
            self._task_names,
            self._scheduled,
            self.read_plain,
            self._is_a_members_name,
        )
        for parse_sentence in self._sentence_parsers if sure else ():
            if command := parse_sentence(line):
                return command
        match = self._first_word.fullmatch(_WORD_GAP.sub("", bare))
        if match and (word := fold(match[1])) in self._words:
            line.verb, language = self._words[word]
            line.language = assumed if language == DEFAULT else language
            line.word, line.separator, line.rest = word, match[2], match[3]
            line.tail = fold(line.rest).strip(PUNCTUATION)
            if command := COMMANDS[line.verb].parse(line):
                # In "approved yet?" and "changes to the price list done?", the command word begins a question.
                loose = command.otherwise
                is_asking = loose and loose.inquiry and loose.inquiry.is_question and len(line.tail) > 1
                is_meant = line.separator.strip() or COMMANDS[line.verb].takes_a_question
                return loose if loose and is_asking and not is_meant else command
        plain = self.read_plain(text, explicit=explicit)
        for verb, guess in self._guesses.items():
            if guess.fullmatch(whole):
                return replace(plain, verb=verb, sure=False, specific=False, otherwise=plain, inquiry=None)
        is_terse = addressed and sure and len(line.rest.split()) <= 3 and not UNSPACED.search(line.rest)
        return replace(plain, malformed=line.verb) if line.verb and is_terse and COMMANDS[line.verb].usage else plain

    def _unmarked(self, code: re.Match[str]) -> str:
        """Marks stay around anything but the command's own parts, since they may belong to a value."""
        words, before = code[1] or code[2], code.string[: code.start()]
        is_a_part = not before or name_among(self._task_names, words) or _ARGUMENT.fullmatch(words)
        return words if is_a_part and not set(before) & set("\"'“‘「") else code[0]

    def read_plain(self, text: str, *, explicit: bool = False) -> Command:
        reading = self._classifier.read(text)
        verb = str(reading.intent)
        language = language_of(text, understood=verb != Intent.OTHER and not explicit)
        if verb == Intent.STOP and reading.sure and _EVERYTHING.search(fold(text)):
            verb = "stopall"
        is_open = verb == Intent.OTHER or (not reading.sure and verb in (Intent.TAKEOVER, Intent.STATUS))
        if asks_for_a_person := is_open and self._asks_for_a_person(text):
            verb, reading = Intent.TAKEOVER, replace(reading, sure=False, specific=False)
        command = Command(verb, named_run(text), text, reading.sure, language, plain=True, specific=reading.specific)
        command = replace(command, asks_for_a_person=True) if asks_for_a_person else command
        # A sure control is a plain command, and there is nothing more in it to read.
        is_command = reading.sure and reading.intent.is_control
        return command if is_command else replace(command, inquiry=self._inquiries.read(text))

    def _asks_for_a_person(self, text: str) -> bool:
        """Whether its first or last clause does, as in "I need a human, my mug arrived broken"."""
        clauses = [clause for clause in _CLAUSE_END.split(text) if clause.strip()]
        readings = map(self._classifier.read, {clauses[0], clauses[-1]} if len(clauses) > 1 else ())
        return any(reading.intent is Intent.TAKEOVER and reading.sure for reading in readings)


def read_press(data: str) -> Command | None:
    """A modified client can send any data, so this returns None unless it fits the command's button format."""
    match = _BUTTON.fullmatch(data)
    spec = COMMANDS.get(match[2]) if match and match[1] in LANGUAGES else None
    if not match or not spec or spec.button is None or not re.fullmatch(spec.button, data[match.end(2) + 1 :]):
        return None
    return Command(spec.verb, int(match[3]) if match[3] else None, match[4] or "", language=match[1])
