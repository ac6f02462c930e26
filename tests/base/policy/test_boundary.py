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
    assert boundary.judge("next-env.d.ts", Facts(tracked=True))[:2] == ("ignored", False)
    assert boundary.judge("exam/types.d.ts", Facts(tracked=True)).rule == "protected"


@pytest.mark.parametrize(
    ("path", "rule", "breach"),
    [("a.vault", "forbidden", True), ("exam/a", "writes", False), ("top", "writes", False), ("other", "writes", True)],
)
def test_a_path_that_was_approved_earlier_outranks_all_but_a_forbidden_one(path, rule, breach):
    boundary = Boundary("a", (), ("exam/",), forbidden=("*.vault",), accepted=("a.vault", "exam/a", "top"))
    assert boundary.judge(path, Facts())[:2] == (rule, breach)


@pytest.mark.parametrize(
    ("path", "facts", "rule", "breach"),
    [
        ("lib/a", Facts(), "writes", False),
        ("lib/deep", Facts(is_folder=True), "writes", False),
        ("docs/a", Facts(), "permit", True),
        ("src/a", Facts(), "writes", True),
        ("a", Facts(), "permit", True),
        ("a", Facts(is_folder=True), "writes", False),
    ],
)
def test_a_permit_s_roots_and_writes_must_both_allow_a_path(path, facts, rule, breach):
    boundary = Boundary("a", writes=("lib/", "docs/", "a/b/"), roots=("lib/", "src/", "a/b/"))
    assert boundary.judge(path, facts)[:2] == (rule, breach)
    assert boundary.is_in_writes(path, facts.is_folder) == (path.startswith("lib/"))
    assert boundary.summary == "lib/, docs/, a/b/, within lib/, src/, a/b/"


@pytest.mark.parametrize(
    ("path", "facts", "rule"),
    [
        ("data/a.vault", Facts(ignored=True, is_data=True), "ignored"),
        (".sssf/a", Facts(ignored=True, is_data=True), "data_dir"),
        (".sssf/config", Facts(), "protected"),
        ("a.vault", Facts(ignored=True), "forbidden"),
        ("a.vault", Facts(tracked=True), "forbidden"),
        ("env", Facts(is_cache=True, is_folder=True), "ignored"),
        (".env", Facts(), "writes"),
        (".env", Facts(tracked=True, ignored=True), "writes"),
        (".env", Facts(ignored=True, is_first_secret=True), "ignored"),
        ("exam/.env", Facts(ignored=True, is_first_secret=True), "protected"),
    ],
)
def test_what_the_snapshot_knows_of_a_path_decides_which_rules_apply(path, facts, rule):
    guarded = {"protected": ("exam/", ".sssf/config"), "forbidden": ("**/*.vault",)}
    boundary = Boundary("a", **guarded, runtime=(".sssf",), noise=("a.vault.d", "exam/*.md"))
    verdict = boundary.judge(path, facts)
    assert (verdict.rule, verdict.breach) == (rule, rule in ("protected", "forbidden"))


@pytest.mark.parametrize(
    ("pattern", "folder", "is_entered"),
    [
        ("out/keep/a", "out", True),
        ("out/keep/a", "out/keep", True),
        ("out/keep/a", "out/other", False),
        ("**/out/", "out", True),
        ("**/*.md", "out", False),
        (".", "out", False),
        ("!out/keep", "out", False),
    ],
)
def test_an_ignored_folder_is_judged_only_where_a_pattern_names_it(pattern, folder, is_entered):
    for field in ("protected", "forbidden", "writes"):
        assert Boundary("a", **{field: (pattern,)}).names_folder(folder, "out") == is_entered


def test_a_name_makes_a_folder_certainly_rebuildable_or_only_likely_output():
    boundary = Boundary("a", rebuildable=("dist/", "!logs/", "!node_modules/"))
    names = ("node_modules", "a/.next", "dist", "build", "logs", "data")
    assert [name for name in names if boundary.is_rebuildable_folder(name)] == ["a/.next", "dist"]
    assert [name for name in names if boundary.may_be_output_folder(name)] == ["dist", "build"]
    files = ("a.o", ".DS_Store", "a.log", "a.csv")
    assert [name for name in files if boundary.is_rebuildable_file(name)] == ["a.o", ".DS_Store"]
    assert [name for name in files if boundary.may_be_output_file(name)] == ["a.log"]


def test_only_a_folder_on_the_way_to_sssf_s_own_files_leads_there():
    boundary = Boundary("a", runtime=("adws/data",))
    assert [path for path in ("adws", "adws/data", "adw", "adws/other") if boundary.leads_to_runtime(path)] == [
        "adws",
        "adws/data",
    ]
    assert boundary.is_runtime("adws/data") and not boundary.is_runtime("adws")


@pytest.mark.parametrize(
    ("path", "facts", "is_secret"),
    [
        (".env", Facts(ignored=True), True),
        (".env", Facts(), False),
        (".env", Facts(ignored=True, tracked=True), False),
        (".env", Facts(ignored=True, is_folder=True), False),
        ("notes", Facts(ignored=True), False),
    ],
)
def test_a_secret_is_an_ignored_file_with_a_guarded_name(path, facts, is_secret):
    assert Boundary("a").is_secret(path, facts) == is_secret


def test_a_breach_says_where_the_agent_may_write():
    reasons = [
        Boundary("a", **limit).judge("top", Facts()).reason
        for limit in ({"writes": ("lib/",)}, {"writes": ()}, {"roots": ("src/",)})
    ]
    assert reasons == ["outside lib/", "read-only agent", "outside the permit's write_roots (src/)"]


def test_a_pattern_for_files_puts_no_folder_in_writes():
    boundary = Boundary("a", writes=("*.csv",))
    assert boundary.is_in_writes("a.csv") and not boundary.is_in_writes("a.csv", is_folder=True)


def test_a_pattern_that_covers_the_folder_above_does_not_name_an_ignored_folder_in_it():
    assert not Boundary("a", protected=("lib/",)).names_folder("lib/out", "lib/out")


def test_by_default_nothing_is_committed_folded_or_put_back():
    boundary = Boundary.load({"agent": "a", "writes": ["lib/"]})
    assert not any((boundary.may_commit, boundary.fold_case, boundary.loss_is_breach, boundary.loss_is_warning))


@pytest.mark.parametrize("writes", [None, ("lib/", "docs/")])
def test_within_narrows_what_may_be_written(writes):
    boundary = Boundary("a", writes, within=("lib/",))
    assert not boundary.judge("lib/a", Facts()).breach and boundary.is_in_writes("lib/a")
    assert boundary.judge("docs/a", Facts())[1:3] == (True, "this phase is held within lib/")
    assert not boundary.is_in_writes("docs/a") and "within lib/" in boundary.summary


def test_a_read_only_agent_s_summary_names_no_place():
    assert Boundary("a", (), within=("lib/",)).summary == "nothing (read-only)"


def test_noise_hides_no_forbidden_file_that_is_tracked():
    boundary = Boundary("a", forbidden=("*.vault",), noise=("*.vault",))
    assert boundary.judge("a.vault", Facts(tracked=True)).rule == "forbidden"


def test_an_ignored_folder_with_a_guarded_name_is_not_protected():
    assert Boundary("a", guard_ignored=(".env*",)).judge(".envs", Facts(ignored=True, is_folder=True)).rule == "ignored"


def test_a_file_that_git_encrypts_is_secret_though_it_is_tracked():
    assert Boundary("a", encrypted=("vault/",)).is_secret("vault/a", Facts(tracked=True))
