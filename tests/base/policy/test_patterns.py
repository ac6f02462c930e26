import itertools
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sssf.core.base.policy.patterns import PatternSet
from sssf.core.base.policy.wildcards import ANY_FOLDERS, ANYTHING, WITHIN_A_NAME, regex_of
from sssf.core.store.tree.ignore import IgnoreRules

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("patterns", "inside", "outside"),
    [
        *(
            ([spelling], ["src/a", "src/d/b"], ["src-x/a", "x/src/a"])
            for spelling in ("src", "./src/", "/src/", "src\\")
        ),
        (["src/*.py"], ["src/a.py", "src/new\nline.py"], ["src/d/a.py", "src/a.pyc"]),
        (["**/*.md"], ["a.md", "x/y/a.md"], ["a.md/b"]),
        (["a/**/b"], ["a/b", "a/x/y/b"], ["a/xb"]),
        (["s*/"], ["src/a"], ["src", "lib/s/a"]),
        (["?.py"], ["é.py"], ["ab.py"]),
        (["app/[id]/"], ["app/[id]/x"], ["app/i/x"]),
        ([".", "!adws"], ["a", "adwsx"], ["adws/a"]),
        (["!adws", "."], ["a"], ["adws/a"]),
        ([".", "!adws", "adws/notes/"], ["adws/notes/a"], ["adws/a"]),
        ([], [], ["a"]),
    ],
)
def test_patterns(patterns, inside, outside):
    assert [path for path in inside + outside if PatternSet(patterns).matches(path)] == inside


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    ("pattern", "path"),
    [("*_" * 30 + ".tmp", "a_" * 120), ("**/a/" * 30 + "b", "a/" * 999 + "c"), ("**a" * 30 + "b", "a" * 255)],
)
def test_no_pattern_backtracks_without_end(pattern, path):
    assert not PatternSet([pattern]).matches(path) and not PatternSet([pattern]).among("", [path])
    assert not IgnoreRules("", {"": pattern}, "", False).ignores(path, False)


@settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["a", "b", "/", "[^/]", WITHIN_A_NAME, ANYTHING, "folders"]), max_size=7))
def test_keeping_the_earliest_place_loses_no_match(drawn):
    parts = [each for part in drawn for each in (("/", ANY_FOLDERS) if part == "folders" else (part,))]
    ours, plain = re.compile(regex_of(parts)), re.compile("".join(parts))
    paths = ["".join(letters) for length in range(6) for letters in itertools.product("ab/", repeat=length)]
    assert list(filter(ours.fullmatch, paths)) == list(filter(plain.fullmatch, paths))
