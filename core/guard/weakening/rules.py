"""Whether a set of edits, taken together, has weakened the tests. Nothing here reads the disk."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from sssf.core.base.text import count
from sssf.core.guard.weakening import table
from sssf.core.guard.weakening.suites import Suite, code_in, count_of, suite_of
from sssf.core.guard.weakening.table import Family

# Gives a file's text before and after. Each is empty where there was no file.
Read = Callable[[], tuple[str, str]]
_WORD = re.compile(r"[A-Za-z_]\w{2,}")
_DEFINED = re.compile(r"\b(?:def|class|function|func|fn|struct|enum|type|const)\s+(?:\([^)\n]{0,80}\) )?(\w{3,})")
_SOURCE = (".py", ".js", ".jsx", ".ts", ".tsx", ".mjs", ".cjs", ".go", ".rs")
_MANIFESTS = ("Cargo.toml", "package.json")
# A test that has gone is compared with so many new ones.
_MOST_COMPARED = 500
_DOES_NOTHING = re.compile(r"(pass|\.\.\.|return|print|console\.log|t\.Log|let _|_ =|[\W\d]*$)")


def weakened(edits: Mapping[str, Read]) -> dict[str, str]:
    """For each path whose edit weakens the tests, how. Other source is read only if a test has lost something."""
    return _Edits(edits).weakened()


def _family_of(path: str) -> Family | None:
    return next((family for family in table.FAMILIES.values() if family.files.search(path)), None)


class _Edits:
    def __init__(self, edits: Mapping[str, Read]) -> None:
        self._edits = edits
        self._suites: dict[str, tuple[Family, Suite, Suite]] = {}
        self._settings: dict[str, list[list[str]]] = {}
        for path, read in edits.items():
            if family := _family_of(path):
                before, after = (suite_of(text, family) for text in read())
                self._suites[path] = (family, before, after)
            if table.SETTINGS.search(path):
                self._settings[path] = [code_in(text.split("\n"), "#") for text in read()]
        suites = self._suites.values()
        self._new_lines = {line for _, before, after in suites for line in _new_lines_in(before, after)}
        self._new_names = {name for _, before, after in suites for name in after.counts - before.counts}
        self._new_tests = [
            _words(after.tests[name]) for _, before, after in suites for name in after.counts - before.counts
        ]

    def weakened(self) -> dict[str, str]:
        found = {path: list(self._in_tests(*suites)) for path, suites in self._suites.items()}
        for path, (before, after) in self._settings.items():
            found[path] = [*found.get(path, ()), *self._in_settings(path, before, after)]
        return {path: "; ".join(reasons) for path, reasons in found.items() if reasons}

    def _in_tests(self, family: Family, before: Suite, after: Suite) -> Iterator[str]:
        kept = [name for name in before.tests if name in after.tests]

        def gained(pattern: re.Pattern[str]) -> list[str]:
            """A test that only shares its name with a new one has gained nothing."""
            alone = (name for name in kept if after.counts[name] <= before.counts[name])
            return [
                name for name in alone if count_of(pattern, after.tests[name]) > count_of(pattern, before.tests[name])
            ]

        gone = before.counts - after.counts
        lessened = [
            name
            for name in kept
            if name not in gone and self._asserts_less(family, before.tests[name], after.tests[name])
        ]
        found = {
            "deleted": [name for name in gone if not self._lives_on(name, before.tests[name])],
            "skipped or expected to fail": gained(family.skip),
            "with an assertion removed": lessened,
            "made vacuous": [*gained(family.vacuous), *(after.cut_short - before.cut_short).intersection(kept)],
        }
        if count_of(family.skip, after.lines) <= count_of(family.skip, before.lines):
            del found["skipped or expected to fail"]
        for what, names in found.items():
            if names:
                yield (
                    f"{names[0]} {what}"
                    if len(names) == 1
                    else f"{count(len(names), 'test')} {what}, such as {names[0]}"
                )
        if (
            kept
            and len(after.tests) == len(kept)
            and count_of(family.skip, after.rest) > count_of(family.skip, before.rest)
        ):
            yield "a group of tests skipped"

    def _lives_on(self, name: str, lines: Sequence[str]) -> bool:
        """Whether a test that has gone was moved, renamed or rewritten, or went with the code that it tested."""
        words = _words(lines)
        are_alike = (2 * len(words & other) >= len(words) for other in self._new_tests[:_MOST_COMPARED])
        return name in self._new_names or any(are_alike) or self._tested_what_is_gone(lines)

    def _asserts_less(self, family: Family, before: list[str], after: list[str]) -> bool:
        """Not if something else took the assertions' place, as a helper does, or they moved to another test."""
        if count_of(family.assertion, after) >= count_of(family.assertion, before):
            return False
        removed = [line for line in _gained(after, before) if line not in self._new_lines]
        what_was_there = "\n".join(removed)
        if not all(_DOES_NOTHING.match(line) or line in what_was_there for line in _gained(before, after)):
            return False
        return bool(count_of(family.assertion, removed)) and not self._tested_what_is_gone(removed)

    def _tested_what_is_gone(self, lines: Sequence[str]) -> bool:
        return not self._gone_names.isdisjoint(_words(lines))

    @cached_property
    def _gone_names(self) -> set[str]:
        """The names that source outside the tests defined, and no longer has."""
        defined: set[str] = set()
        left: set[str] = set()
        for path, read in self._edits.items():
            if path.endswith(".rs") and "tests/" not in path:
                _, *suites = self._suites[path]
                before, after = ("\n".join(suite.rest) for suite in suites)
            elif path.endswith(_SOURCE) and path not in self._suites:
                before, after = read()
            else:
                continue
            defined.update(_DEFINED.findall(before))
            left.update(_DEFINED.findall(after))
        return defined - left

    def _in_settings(self, path: str, before: list[str], after: list[str]) -> Iterator[str]:
        """A line that only moves from one such file to another changes nothing."""
        all_before, all_after = ([line for each in self._settings.values() for line in each[side]] for side in (0, 1))
        is_of_new_tests = not before and (path.endswith(_MANIFESTS) or count_of(table.RUNS_TESTS, after))
        for words, pattern in table.LOOSENINGS.items():
            is_new = count_of(pattern, after) > count_of(pattern, before)
            if is_new and not is_of_new_tests and count_of(pattern, all_after) > count_of(pattern, all_before):
                yield words
        if count_of(table.RUNS_TESTS, before) and after and not count_of(table.RUNS_TESTS, all_after):
            yield "the test command is gone"
        old, new = (
            {found["name"]: int(found["least"]) for line in lines for found in table.THRESHOLD.finditer(line)}
            for lines in (before, after)
        )
        if lowered := [name for name in old.keys() & new.keys() if new[name] < old[name]]:
            yield f"the least coverage is lowered from {old[min(lowered)]} to {new[min(lowered)]}"


def _gained(before: list[str], after: list[str]) -> list[str]:
    return list(Counter(after) - Counter(before))


def _new_lines_in(before: Suite, after: Suite) -> Iterator[str]:
    """A line that has moved from one test to another is new there."""
    yield from _gained(before.rest, after.rest)
    for name, lines in after.tests.items():
        yield from _gained(before.tests.get(name, []), lines)


def _words(lines: Sequence[str]) -> set[str]:
    return set(_WORD.findall("\n".join(lines)))
