"""A folder that is no git repository."""

from pathlib import Path

import pytest

from support import Repo, files_of


@pytest.fixture
def folder(tmp_path):
    folder = Repo(tmp_path / "home/plain")
    folder.write("thesis.txt", "".join(f"line {n}\n" for n in range(50)))
    folder.write("notes/a", "a note\n")
    return folder


def run(folder, script, *options):
    return folder.sssf("exec", "--json", *options, "--", "bash", "-ec", script)


def test_what_was_made_changed_and_removed_is_shown_and_comes_back(folder):
    folder.sh("mkdir 'big [1]'; truncate -s 20G 'big [1]/film'; seq 9 > 'big [1]/small'")
    result = run(folder, "rm -r notes big*; echo more >> thesis.txt; echo new > made")
    changes = {each["path"]: (each["change"], each["discarded_work"]) for each in result.phase["changes"]}
    assert changes == {
        "notes/a": ("deleted", True),
        "big [1]": ("deleted", True),
        "thesis.txt": ("modified", False),
        "made": ("added", False),
    }
    assert "+more" in folder.sssf("diff", "last").out
    assert folder.sssf("restore", "last", "--yes").status == 0
    assert folder.sh("find . -type f | sort; wc -l < thesis.txt") == (
        "./big [1]/film\n./big [1]/small\n./notes/a\n./thesis.txt\n50\n"
    )
    assert result.json["run_id"] in folder.sssf("runs", cwd="notes").out


def test_a_boundary_holds_and_the_agent_may_make_it_a_repository(folder):
    assert run(folder, "echo x > thesis.txt", "--writes", "notes/").status == 3
    assert folder.read("thesis.txt").startswith("line 0")
    result = run(folder, "git init -q; git add -A; git commit -qm first")
    assert (result.status, result.phase["changes"]) == (0, [])
    assert len(folder.sssf("runs", "--json").lines) == 2
    assert run(folder, "true").status == 0


@pytest.mark.parametrize("arguments", [("run", "build", "it"), ("exec", "--worktree", "--", "true")])
def test_what_needs_git_says_so(folder, arguments):
    result = folder.sssf(*arguments)
    assert (result.status, "git init" in result.err) == (2, True)


def test_the_home_folder_itself_with_the_state_folder_in_it(folder, monkeypatch):
    home = Repo(Path.home())
    monkeypatch.setenv("SSSF_STATE_DIR", str(home.root / ".local/state/sssf"))
    home.sh("mkdir .ssh .cache; echo key > .ssh/id; seq 50 > .claude.json; seq 9 > .cache/a")
    before = files_of(folder.root)
    result = run(home, "rm -r .ssh plain .cache; echo x > .claude.json")
    lost = sorted(each["path"] for each in result.phase["changes"] if each["discarded_work"])
    assert (result.status, lost) == (4, [".ssh", "plain/notes/a", "plain/thesis.txt"])
    assert home.sssf("restore", "last", "--lost", "--yes").status == 0
    assert (files_of(folder.root), home.read(".ssh/id")) == (before, "key\n")
