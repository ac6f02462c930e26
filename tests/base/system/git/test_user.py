"""Git as the user, from wherever sssf was started."""

import os

import pytest

from sssf.core.base.errors import GitError
from sssf.core.base.system.git.user import WorkTree

pytestmark = pytest.mark.quick


def test_variables_from_a_git_hook_do_not_aim_it_elsewhere(repo, monkeypatch):
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    assert WorkTree(repo.root).branch == "main" and os.environ["GIT_DIR"] == "/nowhere"


def test_a_failure_is_returned_or_raised_with_git_s_words(repo):
    tree = WorkTree(repo.root)
    assert tree.attempt("switch", "absent").status
    with pytest.raises(GitError, match=r"git switch failed: .*absent"):
        tree.run("switch", "absent")
