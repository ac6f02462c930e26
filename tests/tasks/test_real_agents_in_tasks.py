"""The real CLIs in a task's worktree, against a scripted model. Run with `make test-agents`."""

import json

import pytest
from real_clis import MODELS, Clis

pytestmark = pytest.mark.real_agents


@pytest.mark.parametrize("cli", MODELS)
def test_it_commits_on_the_task_s_branch_and_that_lands(repo, cli):
    builder = {"name": "builder", "coding_agent": cli, "model": MODELS[cli], "may_commit": True}
    repo.configure({"agents": [builder]})
    steps = [
        {"shell": "echo $SSSF_PORT > lib/port; git add lib; git commit -qm 'by the agent'"},
        {"say": json.dumps({"status": "success"})},
    ]
    result = repo.sssf("run", "prompt", "note the port", "--worktree", "--json", prefix=Clis(repo).prefix(steps))
    assert result.status == 0 and not repo.has("lib/port"), result.err
    assert repo.sssf("land", "last", "--yes").status == 0
    assert repo.git("log", "-1", "--format=%s") == "by the agent\n" and int(repo.read("lib/port"))
