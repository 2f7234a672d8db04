"""Checks that a reference points at something that was read. It does not check that the source supports the value."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from handrail.bot.demo.language import message
from handrail.bot.demo.reports.candidate import SourcedValue
from handrail.bot.demo.reports.documents import Document
from handrail.bot.demo.reports.text import comparable, quoted


class Sources:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = {comparable(document.name): _Searchable(document) for document in documents}

    def problem_with(self, reference: SourcedValue) -> str | None:
        if document := self._documents.get(comparable(reference.document)):
            return document.problem_with(reference.line, reference.quote)
        names = ", ".join(map(quoted, self._documents))
        return message("demo_problem.no_document", document=quoted(reference.document), names=names)


class _Searchable:
    """A document with its lines joined by single spaces, so that a quote is found however the text was wrapped."""

    def __init__(self, document: Document) -> None:
        lines = [comparable(line) for line in document.text.removesuffix("\n").split("\n")]
        self._name = quoted(document.name)
        self._lines = [f"{line} " if line else "" for line in lines]
        self._starts = list(accumulate(map(len, self._lines), initial=0))
        self._text = "".join(self._lines)

    def problem_with(self, line: int | None, quote: str | None) -> str | None:
        if line is None and quote is None:
            return message("demo_problem.nowhere", document=self._name)
        if line is not None and line > len(self._lines):
            return message("demo_problem.no_line", document=self._name, line=line, last=len(self._lines))
        if quote is not None:
            return self._problem_with_quote(line, comparable(quote))
        if line is not None and not self._lines[line - 1]:
            return message("demo_problem.blank_line", document=self._name, line=line)
        return None

    def _problem_with_quote(self, line: int | None, quote: str) -> str | None:
        if (first := self._text.find(quote)) < 0:
            return message("demo_problem.no_quote", document=self._name, quote=quoted(quote))
        if line is None or 0 <= self._text.find(quote, self._starts[line - 1]) < self._starts[line]:
            return None
        actual = bisect_right(self._starts, first)
        return message("demo_problem.other_line", document=self._name, line=line, actual=actual)
