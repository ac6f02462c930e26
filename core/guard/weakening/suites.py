"""Reading a file of tests as its tests, each with its lines."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import field
from itertools import pairwise

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.guard.weakening.table import Family

_LONGEST_LINE = 500
_LONGEST_LEAD = 200
_STATEMENT = re.compile(
    r"@|#\[|[\w.]+(\(|!| = )|(async|class|const|def|export|fn|func|function|if|impl|let|mod|pub|struct|type|var) "
)


@dataclass
class Suite:
    """Lines are stripped, and blank ones and comments are left out. Tests that share a name are kept as one.

    `rest` is all that lies outside the tests, and `cut_short` are the tests that return before their last line.
    """

    tests: dict[str, list[str]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    rest: list[str] = field(default_factory=list)
    cut_short: set[str] = field(default_factory=set)

    @property
    def lines(self) -> list[str]:
        return [*self.rest, *(line for lines in self.tests.values() for line in lines)]


def count_of(pattern: re.Pattern[str], lines: Iterable[str]) -> int:
    return sum(bool(pattern.search(line)) for line in lines)


def code_in(lines: Iterable[str], comment: str) -> list[str]:
    stripped = (line.strip()[:_LONGEST_LINE] for line in lines)
    return [line for line in stripped if line and (not line.startswith(comment) or line.startswith("//go:"))]


def suite_of(text: str, family: Family) -> Suite:
    """A test ends where the indentation returns to that of its start, which holds for all formatted code."""
    lines = text.split("\n")
    suite = Suite()
    starts = []
    number = offset = 0
    for match in family.test.finditer(text):
        number += text.count("\n", offset, match.start())
        offset = match.start()
        starts.append((number, number + match[0].count("\n"), match["name"]))
    done = 0
    for (first, heading, name), (limit, _, _) in pairwise([*starts, (len(lines), 0, "")]):
        depth = _depth(lines[first])
        end = next((n for n in range(heading + 1, limit) if _is_outside(lines[n], depth)), limit)
        first = _with_lead(lines, first, done, family)
        suite.rest += code_in(lines[done:first], family.comment)
        suite.tests.setdefault(name, []).extend(code_in(lines[first:end], family.comment))
        suite.counts[name] += 1
        if _returns_early([line for line in lines[heading + 1 : end] if line.strip() and _depth(line) > depth], family):
            suite.cut_short.add(name)
        done = end
    suite.rest += code_in(lines[done:], family.comment)
    return suite


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_outside(line: str, depth: int) -> bool:
    """A long string's lines may lie further left than their test, so only what looks like a statement counts."""
    return _depth(line) <= depth and bool(_STATEMENT.match(line.lstrip()))


def _with_lead(lines: list[str], first: int, earliest: int, family: Family) -> int:
    """The first line of the decorators or attributes above a test."""
    depth = _depth(lines[first])
    for number in reversed(range(max(earliest, first - _LONGEST_LEAD), first)):
        if lines[number].lstrip().startswith(family.lead) and _depth(lines[number]) == depth:
            first = number
        elif _is_outside(lines[number], depth):
            break
    return first


def _returns_early(body: list[str], family: Family) -> bool:
    depth = min(map(_depth, body), default=0)
    return any(_depth(line) == depth and family.leaves.search(line.strip()) for line in body[:-1])
