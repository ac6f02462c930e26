"""The agent goes on writing between our reading of git's state and our hearing of the witness."""

import os

import pytest
from phases import in_a_phase

from sssf.core.base.model.change import Author
from sssf.core.store.tree.git.state import GitState
from support import CONFIG, wait_for


@pytest.mark.parametrize("later", ["git commit -q --allow-empty -m two", "git reset -q --soft HEAD~"])
def test_a_commit_stays_the_agent_s_though_it_has_moved_the_branch_again_since(repo, monkeypatch, later):
    script = f"""touch lib/one; git add lib; git commit -qm one; sleep 0.05; touch $OUT/first
        until [ -e $OUT/go ]; do sleep 0.01; done; {later}; sleep 0.05; touch $OUT/second; sleep 60"""
    read, authors = GitState.read, {}

    def read_and_wait(*arguments):
        state = read(*arguments)
        repo.write("../go", "")
        wait_for(lambda: repo.has("../second"))
        return state

    def look(phase):
        running = phase.start(["sh", "-c", script], str(repo.root), os.environ, b"")
        wait_for(lambda: repo.has("../first"))
        with monkeypatch.context() as patch:
            patch.setattr(GitState, "read", read_and_wait)
            phase.real.refresh(everywhere=True)
        authors.update((path, change.author) for path, change in phase.real.open.items())
        running.end()

    repo.configure(CONFIG + "  - {name: committer, may_commit: true}\n")
    in_a_phase(repo, look, agent="committer")
    assert authors == {"lib/one": Author.AGENT, ".git/refs/heads/main": Author.AGENT}
