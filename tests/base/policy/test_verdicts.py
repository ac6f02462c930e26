import pytest

from sssf.core.base.policy.boundary import Boundary, Facts

pytestmark = pytest.mark.quick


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


def test_noise_that_the_user_lists_covers_tracked_files_unless_they_are_protected():
    boundary = Boundary("a", writes=(), protected=("exam/",), noise=("**/*.d.ts",))
    assert boundary.judge("next-env.d.ts", Facts(tracked=True)).rule == "ignored"
    assert boundary.judge("exam/types.d.ts", Facts(tracked=True)).rule == "protected"
