"""Path patterns: anchored at the root, with `*`, `?` and `**`, and brackets as plain text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.lazy_regex import regex
from sssf.core.base.policy import wildcards

_WILDCARD = regex(r"[*?]")
_TOKEN = regex(r"(?<![^/])(?:\*\*++/)++|\*\*++|.", re.DOTALL)
_MEANING = {"*": wildcards.WITHIN_A_NAME, "?": "[^/]"}
# Stands for a name that only a wildcard can match.
ANY_NAME = "\0"


def comparable(name: str, fold_case: bool) -> str:
    """An accent may be typed as one character and stored as two, so that never counts. Case may not either."""
    if fold_case:
        name = name.casefold()
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def _translate(glob: str) -> str:
    def part(token: str) -> str:
        if token.startswith("**"):
            return wildcards.ANY_FOLDERS if token.endswith("/") else wildcards.ANYTHING
        return _MEANING.get(token) or re.escape(token)

    return wildcards.regex_of(map(part, _TOKEN.findall(glob)))


@dataclass(frozen=True)
class Pattern:
    """`glob` is in the form that `comparable` gives, and so must be any path that it is asked about."""

    text: str
    glob: str
    is_folder: bool
    negated: bool

    @classmethod
    def parse(cls, text: str, fold_case: bool = False) -> "Pattern":
        body = comparable(text, fold_case).strip().removeprefix("!").replace("\\", "/")
        names = [name for name in body.split("/") if name not in ("", ".")]
        if not body:
            raise ValueError("a pattern cannot be empty; `.` is everything, and `[]` is nothing")
        if ".." in names:
            raise ValueError(f"{text!r} leaves the repository; patterns start at its root")
        return cls(text, "/".join(names), body.endswith("/"), text.strip().startswith("!"))

    @cached_property
    def is_literal(self) -> bool:
        return not _WILDCARD.search(self.glob)

    @cached_property
    def literal(self) -> str:
        """The whole names before the first wildcard."""
        return self.glob if self.is_literal else _WILDCARD.split(self.glob)[0].rpartition("/")[0]

    @cached_property
    def source(self) -> str:
        if not self.glob:
            return ".*"
        return _translate(self.glob) + ("/.*" if self.is_folder else "(?:/.*)?" if self.is_literal else "")

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(self.source, re.DOTALL)

    def matches(self, path: str) -> bool:
        return bool(self._regex.fullmatch(path))

    def covers(self, folder: str) -> bool:
        return self.matches(f"{folder}/{ANY_NAME}")

    def names(self, other: "Pattern") -> bool:
        """Whether this is the other pattern, or points inside the place that the other covers."""
        if self.glob == other.glob:
            return True
        return bool(self.literal) and (other.covers(self.literal) or (self.is_literal and other.matches(self.literal)))

    def reaches(self, folder: str) -> bool:
        """Whether something that matches could lie in this folder."""
        if self.covers(folder):
            return True
        own = self.glob.split("/")
        for position, name in enumerate(folder.split("/")):
            if position < len(own) and "**" in own[position]:
                return True
            if position >= len(own) - 1 or not re.fullmatch(_translate(own[position]), name, re.DOTALL):
                return False
        return True


class PatternSet:
    """A `!pattern` takes away, wherever it stands. Only an entry that points inside it gives back."""

    def __init__(self, texts: Iterable[str], fold_case: bool = False) -> None:
        patterns = [Pattern.parse(text, fold_case) for text in texts]
        self._fold_case = fold_case
        self.positive = [pattern for pattern in patterns if not pattern.negated]
        self._negative = [pattern for pattern in patterns if pattern.negated]

    @cached_property
    def _any(self) -> re.Pattern[str]:
        return _any_of(pattern.source for pattern in self.positive)

    def matching(self, path: str) -> list[Pattern]:
        if not self.positive:
            return []
        path = comparable(path, self._fold_case)
        if not self._any.fullmatch(path):
            return []
        against = [pattern for pattern in self._negative if pattern.matches(path)]
        return [
            pattern
            for pattern in self.positive
            if pattern.matches(path) and all(pattern.glob != other.glob and pattern.names(other) for other in against)
        ]

    def matches(self, path: str) -> bool:
        if self._negative:
            return bool(self.matching(path))
        return bool(self.positive and self._any.fullmatch(comparable(path, self._fold_case)))

    def select(self, paths: Iterable[str]) -> list[str]:
        return list(filter(self.matches, paths))

    def reaches(self, folder: str) -> bool:
        folder = comparable(folder, self._fold_case)
        barred = any(pattern.covers(folder) for pattern in self._negative)
        return not barred and any(pattern.reaches(folder) for pattern in self.positive)

    def among(self, folder: str, names: Sequence[str]) -> list[str]:
        """The paths of the files in a folder that match. A folder with none costs two searches, however full it is."""
        prefix = f"{folder}/" if folder else ""
        covered = self._any.fullmatch(comparable(prefix, self._fold_case) + ANY_NAME)
        if not covered and not self._endings.search(comparable("/".join((*names, "")), self._fold_case)):
            return []
        return [prefix + name for name in names if self.matches(prefix + name)]

    @cached_property
    def _endings(self) -> re.Pattern[str]:
        """Finds, in names that each end with a slash, any that could be the last name of a match."""
        last_names = (pattern.glob.rpartition("/")[2].rpartition("**")[2] for pattern in self.positive)
        return _any_of(_translate(name.lstrip("*")) + "/" for name in last_names if name)


def _any_of(sources: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(sources) or "(?!)", re.DOTALL)
