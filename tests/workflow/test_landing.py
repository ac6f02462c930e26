"""A landing's commit, files and status agree, whatever happens to it."""

import subprocess
import sys

import pytest

from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.engine.workspace import Workspace
from sssf.core.staging.proposal_records import Proposal, ProposalStatus

# Lands the proposal, and dies with no chance to clean up when it comes to the method that is named.
DIES_AT = """
import os, sys, pathlib
from sssf.core.config.loading import Config
from sssf.core.engine.commit.journal import CommitJournal
from sssf.core.engine.controls import Controls
from sssf.core.staging.landing import land_job
from sssf.core.staging.proposal_records import Proposal
from sssf.core.store.tree.steps import Steps
class Nobody:
    attended = False
    def notify(self, event): pass
owner, method = sys.argv[1].split(".")
setattr(globals()[owner], method, lambda *given, **named: os._exit(9))
land_job(Config.load(pathlib.Path.cwd()), "last", "")(Nobody(), Controls())
"""


@pytest.fixture
def waiting(repo):
    """A rehearsed proposal, in a tree with the user's own work. Returns all of that as it stands."""
    repo.configure({"committers": ["op@example.com"]})
    with Workspace(repo.root) as workspace:

        def entry(content):
            return Entry(0o100644, workspace.store.put_bytes(content, "sha1"), len(content))

        (repo.root / "lib/tax.py").chmod(0o644)
        edits = [
            Delta(Kind.FILE, "lib/tax.py", entry(b"RATE = 1\n"), entry(b"RATE = 2\n")),
            Delta(Kind.FILE, "new/file", None, entry(b"new\n")),
        ]
        workspace.store.sync()
        head = repo.git("rev-parse", "HEAD").strip()
        proposal = Proposal("r", "builder", head, "Land it", edits, [], grant={"name": "g"})
        proposal.status = ProposalStatus.REHEARSED
        proposal.hash = proposal.digest()
        proposal.save(workspace.ledger)
    repo.sh("echo staged >> notes/todo.md; git add notes; echo unstaged >> lib/cart.py")
    return repo.everything()


def status(repo):
    return repo.sssf("proposal", "list", "--json").json["status"]


def assert_landed(repo):
    assert (repo.git("log", "-1", "--format=%s"), repo.read("lib/tax.py")) == ("Land it\n", "RATE = 2\n")
    assert repo.git("status", "--porcelain") == " M lib/cart.py\nM  notes/todo.md\n"
    assert status(repo) == "landed"


def test_undo_takes_back_the_commit_with_the_files(repo, waiting):
    assert repo.sssf("proposal", "commit", "last").status == 0
    assert repo.sssf("undo", "--yes").status == 0
    assert (repo.everything(), status(repo)) == (waiting, "rehearsed")
    assert repo.sssf("undo", "--yes").status == 0
    assert_landed(repo)
    repo.git("commit", "-qm", "later")
    later = repo.everything()
    refused = repo.sssf("undo", "--yes")
    assert refused.status == 1 and "git revert" in refused.err
    assert (repo.everything(), status(repo)) == (later, "landed")


def test_a_landing_that_a_hook_refuses_leaves_nothing_even_for_undo(repo, waiting):
    repo.sh("printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    assert repo.sssf("proposal", "commit", "last").status == 1
    repo.sssf("undo", "--yes")
    assert (repo.everything(), status(repo)) == (waiting, "rehearsed")


@pytest.mark.parametrize(
    ("moment", "is_made"),
    [
        ("Steps.write", False),
        ("CommitJournal.stage", False),
        ("CommitJournal.settle", True),
        ("Proposal.save", True),
    ],
)
def test_a_killed_landing_is_whole_or_absent(repo, waiting, moment, is_made):
    assert subprocess.run([sys.executable, "-c", DIES_AT, moment], cwd=repo.root).returncode == 9
    repo.sssf("recover", "--yes")
    if is_made:
        assert_landed(repo)
        assert repo.sssf("undo", "--yes").status == 0
    assert (repo.everything(), status(repo)) == (waiting, "rehearsed")
