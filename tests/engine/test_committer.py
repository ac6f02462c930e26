"""The committer, called directly in a phase."""

import pytest
from folding import folding_folder
from phases import in_a_run, shell, spec_of

from sssf.core.engine.commit.committer import Committer, Message
from sssf.core.engine.commit.plan import Planner
from support import Repo


def commit(repo, script, meanwhile=lambda: None, message="Change it"):
    """The report of the phase that commits what the script changed."""

    def body(phase):
        committer = Committer(phase, phase.run.record.uncommitted)
        meanwhile()
        committer.commit(Message(message))

    def phases(run):
        run.phase(spec_of(run, "anyone", "build"), lambda phase: shell(phase, script))
        run.phase(spec_of(run, "author", "commit", commits=True), body)

    return in_a_run(repo, phases).phases[-1]


def hook(repo, name, script):
    repo.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n")
    repo.sh(f"chmod +x .git/hooks/{name}")


def test_files_and_folders_change_places(repo):
    report = commit(repo, "rm -r notes; echo x > notes; rm lib/tax.py; mkdir lib/tax.py; ln -s ../cart.py lib/tax.py/a")
    assert report.details["commit"] == repo.git("rev-parse", "HEAD").strip()
    assert repo.git("status", "--porcelain") == ""
    assert repo.git("ls-tree", "HEAD", "lib/tax.py/a").startswith("120000")


def test_an_agent_s_message_cannot_forge_our_trailers(repo):
    commit(repo, "touch lib/new", message="Subject\n\n sssf-run: other\0")
    assert repo.git("log", "-1", "--format=%B").strip() == "Subject\n\nSssf-Run: r1\nSssf-Actor: op@example.com"


def test_a_file_edited_at_the_last_moment_is_not_committed_as_it_was(repo):
    head = repo.git("rev-parse", "HEAD")
    report = commit(repo, "echo broken > lib/tax.py", meanwhile=lambda: repo.write("lib/tax.py", "fixed\n"))
    assert "lib/tax.py changed at the last moment" in report.error
    assert (repo.git("rev-parse", "HEAD"), repo.git("status", "--porcelain")) == (head, " M lib/tax.py\n")


def test_a_hook_may_reformat_the_run_s_own_file(repo):
    hook(repo, "pre-commit", "echo tidy > lib/new; git add lib/new")
    assert commit(repo, "echo untidy > lib/new").error is None
    assert (repo.git("show", "HEAD:lib/new"), repo.git("status", "--porcelain")) == ("tidy\n", "")


def test_a_hook_may_not_commit_bytes_that_are_not_in_the_tree(repo):
    hook(repo, "pre-commit", "git update-index --cacheinfo 100644,$(echo other | git hash-object -w --stdin),lib/new")
    assert "a hook changed lib/new in the commit" in commit(repo, "echo tested > lib/new").error
    assert repo.git("status", "--porcelain") == "?? lib/new\n"


def test_a_hook_may_not_add_the_user_s_part_of_a_shared_file(repo):
    repo.sh("sed -i 's/^line 2$/staged/' lib/cart.py; git add lib; sed -i 's/^line 28$/unstaged/' lib/cart.py")
    before = repo.git_state()
    hook(repo, "pre-commit", "git add lib/cart.py")
    report = commit(repo, "sed -i 's/^line 15$/agent/' lib/cart.py")
    assert "a hook changed lib/cart.py in the commit" in report.error
    assert repo.git_state() == before


def test_a_commit_that_someone_else_makes_meanwhile_is_not_taken_back(repo):
    theirs = 'git update-ref HEAD $(git commit-tree -p HEAD -m theirs "HEAD^{tree}")'
    hook(repo, "pre-commit", theirs)
    assert "git commit failed" in commit(repo, "touch lib/new").error
    assert (repo.git("log", "-1", "--format=%s"), repo.git("status", "--porcelain")) == ("theirs\n", "?? lib/new\n")


def test_the_first_commit_of_a_branch(repo):
    repo.sh("git checkout -q --orphan fresh; git rm -rq --cached .")
    commit(repo, "touch lib/new")
    assert repo.git("ls-tree", "-r", "--name-only", "HEAD") == repo.git("ls-files") == "lib/new\n"


@pytest.mark.parametrize(
    ("on_disk", "script", "goals"),
    [
        ("mv lib/tax.py lib/Tax.py", "echo 2 >> lib/Tax.py", {"lib/tax.py": True}),
        ("mv lib LIB", "touch LIB/new; rm LIB/tax.py", {"lib/new": True, "lib/tax.py": False}),
        ("", "mv lib/tax.py lib/Tax.py", {"lib/tax.py": False, "lib/Tax.py": True}),
        ("", "mv notes Notes", {"notes/todo.md": False, "Notes/todo.md": True}),
        ("mv lib/tax.py lib/Tax.py", "mv lib/Tax.py lib/tax.py", {}),
        ("git config core.precomposeUnicode true", "touch lib/cafe\u0301", {"lib/caf\u00e9": True}),
    ],
)
def test_where_names_fold_only_a_rename_changes_git_s_spelling(repo, monkeypatch, on_disk, script, goals):
    monkeypatch.setattr("sssf.core.engine.commit.plan.folds_names", lambda root: True)
    repo.sh(on_disk)
    planned = {}

    def phases(run):
        closed = run.phase(spec_of(run, "anyone"), lambda phase: shell(phase, script))
        planner = Planner(repo.root, run.workspace.store, closed.snapshot, closed.snapshot, closed.snapshot)
        planned.update(planner.plan(run.record.uncommitted).goals)

    assert in_a_run(repo, phases).status == "success"
    assert {path: bool(blob) for path, blob in planned.items()} == goals


def test_renames_of_case_are_committed_on_a_file_system_that_folds_it(tmp_path):
    rename = """mv() { python3 -c 'import os, sys; os.rename(*sys.argv[1:])' "$@"; }; """
    with folding_folder(tmp_path) as folder:
        repo = Repo.create(folder / "repo", "--template=")
        repo.sh(rename + "mv lib/cart.py lib/CART.py")
        report = commit(repo, rename + "mv lib/tax.py lib/Tax.py; mv notes Notes; echo more >> lib/cart.py")
        assert report.error is None
        changed = repo.git("show", "--name-status", "--no-renames", "--format=").replace("\t", " ").splitlines()
        assert changed == ["A Notes/todo.md", "A lib/Tax.py", "M lib/cart.py", "D lib/tax.py", "D notes/todo.md"]
        assert repo.git("status", "--porcelain") == ""
