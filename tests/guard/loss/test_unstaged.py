"""A file with much staged work and a little more that is not. Git has only the first."""

import pytest

STAGED = "seq -f 'staged line number %g' 20 >> {0}; git add {0}"
MORE = "printf 'only here\\nand nowhere else\\nat all, really\\n' >> {0}"


@pytest.mark.parametrize("path", ["lib/cart.py", "lib/new"])
@pytest.mark.parametrize(
    ("does", "is_lost"),
    [
        ("git restore .", True),
        ("git checkout -q {0}; sed -i '1i its' {0}", True),
        ("git commit -qm x; git reset -q --hard", True),
        ("git commit -qm x; git stash -q; git stash drop -q", True),
        ("git commit -qm x; rm {0}", True),
        ("git stash -qk", False),
        ("git commit -qm x; git stash -q", False),
        ("sed -i '1i its' {0}; git stash -q", False),
        ("sed -i 's/only here/only here, edited/' {0}; git commit -qam x; git rm -q {0}", False),
        ("sed -i 1d {0}; mv {0} lib/moved", False),
        ("sed -i 's/$/;/' {0}", False),
    ],
)
def test_the_staged_lines_do_not_make_the_loss_of_the_rest_look_small(repo, path, does, is_lost):
    repo.sh(f"{STAGED}; {MORE}".format(path))
    before = repo.read(path)
    result = repo.exec(does.format(path), "author")
    assert [change["path"] for change in result.phase["changes"] if change["discarded_work"]] == [path] * is_lost
    if is_lost:
        assert repo.sssf("restore", "last", "--lost", "--yes").status == 0 and repo.read(path) == before


@pytest.mark.parametrize(("more", "is_lost"), [(MORE, True), ("true", False)])
def test_line_endings_that_git_converts_make_no_difference(repo, more, is_lost):
    repo.sh(f"git config core.autocrlf true; {STAGED}; {more}".format("lib/cart.py"))
    result = repo.exec("rm lib/cart.py; git restore lib", "author")
    assert any(change["discarded_work"] for change in result.phase["changes"]) == is_lost
