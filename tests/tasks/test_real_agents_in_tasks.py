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


def test_a_workflow_s_task_is_handed_back_in_its_conversation_and_with_its_model(repo):
    repo.configure({"defaults": {"coding_agent": "claude_code"}})
    clis = Clis(repo)
    steps = [
        {"shell": "echo 'RATE = 3' > lib/tax.py"},
        {"say": json.dumps({"status": "success", "changed_files": ["lib/tax.py"]})},
    ]
    assert (
        repo.sssf("run", "build", "raise it", "--worktree", "--model", "haiku", prefix=clis.prefix(steps)).status == 0
    )
    repo.sh("echo 'RATE = 2' > lib/tax.py; git commit -qam two")
    assert repo.sssf("land", "last", "--yes").status == 1
    assert repo.sssf("hand-back", "last", prefix=clis.prefix(steps)).status == 0
    request = json.loads(clis.requests()[0])
    assert "haiku" in request["model"] and any(message["role"] == "assistant" for message in request["messages"])
