import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sssf.core.store.tree.ignore import IgnoreRules

pytestmark = pytest.mark.quick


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
