import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sssf.core.base.errors import DeniedError
from sssf.core.base.model.diff import TextDiff, parse_patch
from sssf.core.base.policy.boundary import Boundary, Facts
from sssf.core.base.policy.grants import Grant, Request, Role, authorize
from sssf.core.base.policy.patterns import PatternSet
from sssf.core.store.tree.ignore import IgnoreRules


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


@pytest.mark.parametrize(
    ("writes", "path", "facts", "rule", "breach"),
    [
        (None, "a.py", Facts(), "writes", False),
        ((), "a.py", Facts(), "writes", True),
        (None, "exam/a", Facts(), "protected", True),
        *(((broad,), "exam/a.md", Facts(), "protected", True) for broad in (".", "**", "**/*.md", "ex*/")),
        *(((name,), "exam/a.md", Facts(), "writes", False) for name in ("exam", "exam/*.md", "exam/a.md")),
        (("exam/",), "exam/config.yaml", Facts(), "protected", True),
        (("a.vault",), "a.vault", Facts(), "forbidden", True),
        ((), ".sssf/x", Facts(), "data_dir", False),
        ((), ".sssf/x", Facts(tracked=True), "writes", True),
        ((), "x.log", Facts(ignored=True), "ignored", False),
        (None, "exam/x.log", Facts(ignored=True), "protected", True),
        (None, "sub/.env", Facts(ignored=True), "protected", True),
        (("sub/.env",), "sub/.env", Facts(ignored=True), "writes", False),
        ((), "exam/__pycache__/a.pyc", Facts(), "ignored", False),
        ((), ".DS_Store", Facts(tracked=True), "writes", True),
        (("a/b/",), "a", Facts(is_folder=True), "writes", False),
    ],
)
def test_first_matching_rule_decides(writes, path, facts, rule, breach):
    boundary = Boundary("a", writes, ("exam/",), ("exam/config.yaml",), ("*.vault",), runtime=(".sssf",))
    assert boundary.judge(path, facts)[:2] == (rule, breach)


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        (Request(age=5), "GRANT_STALE"),
        (Request(folder="src-x"), "PATH_BLOCKED"),
        (Request(writes=("src/a", "srcx")), "PATH_BLOCKED"),
        (Request(program="python3.11"), "BINARY_BLOCKED"),
        (Request(host="example.test.evil.test"), "EGRESS_BLOCKED"),
        (Request(host="example.test", port=22), "EGRESS_BLOCKED"),
        (Request(lands_as="op"), "ACTOR_BLOCKED"),
    ],
)
def test_a_grant_compares_whole_names(asked, code):
    grant = Grant("g", Role.REHEARSAL, ("src/",), ("src/",), ("python3",), ("example.test",), 5)
    authorize(grant, Request(4, "src/deep", ("src/a",), "python3", "EXAMPLE.test"))
    with pytest.raises(DeniedError, match=code):
        authorize(grant, asked, ("op",))


PIECES = ["a", "b", "*", "**", "?", "/", "[ab]", "[!a]", "[a-c]", "[[:alpha:]]", "\\a", " ", "\\ ", "[", "é"]
rule_files = st.lists(
    st.tuples(
        st.sampled_from(["", "", "!", "#"]), st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
    )
    .map("".join)
    # Git's versions disagree about two stars that follow a plain prefix.
    .filter(lambda line: not any(f"{letter}**" in line for letter in "abé ")),
    max_size=4,
).map("\r\n".join)


@settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(top=rule_files, inner=rule_files)
def test_ignore_rules_agree_with_git(repo, top, inner):
    files = ["c", "ab", "é", "a/a", "a/c", "a/b/a", "a/b/a ", "b/a/b", "b/ab"]
    for path, text in {**dict.fromkeys(files, ""), ".gitignore": top + "\n", "a/.gitignore": inner + "\n"}.items():
        repo.write(path, text)
    asked = subprocess.run(
        ["git", "check-ignore", "-z", "--stdin"], cwd=repo.root, input="\0".join(files), capture_output=True, text=True
    )
    rules = IgnoreRules("", {"": top, "a": inner}, "", False)
    assert [path for path in files if rules.ignores(path, False)] == asked.stdout.split("\0")[:-1]


texts = st.lists(st.sampled_from([b"a\n", b"b\r\n", b"\xff\n", b"\n", b"c", b"same\n" * 40]), max_size=14).map(b"".join)


@settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(before=texts, after=texts)
def test_taking_back_every_hunk_gives_the_old_bytes(before, after):
    diff = TextDiff.between(before, after)
    assert parse_patch(diff.patch()) == diff.lines()
    for _ in range(30):
        if diff.spans:
            diff = TextDiff.between(before, diff.without(diff.hunks()[-1]))
    assert diff.new.data == before


def test_noise_that_the_user_lists_covers_tracked_files_unless_they_are_protected():
    boundary = Boundary("a", writes=(), protected=("exam/",), noise=("**/*.d.ts",))
    assert boundary.judge("next-env.d.ts", Facts(tracked=True)).rule == "ignored"
    assert boundary.judge("exam/types.d.ts", Facts(tracked=True)).rule == "protected"
