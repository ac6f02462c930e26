"""A feature branch under the real CLIs, against the scripted model. Run with `make test-agents`."""

import json

import pytest
from git_support import with_team
from real_clis import MODELS, Clis

pytestmark = pytest.mark.real_agents


@pytest.mark.parametrize("cli", ["claude_code", "codex"])
def test_from_the_first_commit_to_the_push(repo, cli):
    with_team(repo).sh("sed -i '20s/$/ draft/' lib/cart.py")
    steps = [
        {"shell": "git switch -c feat"},
        {"write": [f"{repo.root}/lib/discount.py", "PERCENT = 5\n"]},
        {"shell": "git add lib/discount.py && git commit -m 'Add a discount'"},
        {"shell": "echo 'RATE = 3' > lib/tax.py && git commit -m Rat lib/tax.py && git commit --amend -m Rate"},
        {"shell": "git push -u origin feat"},
        {"shell": "git fetch && git rebase --autostash origin/main"},
        {"shell": "echo 'RATE = 3' > lib/tax.py && git add lib && GIT_EDITOR=true git rebase --continue"},
        {"shell": "git push --force-with-lease"},
        {"say": json.dumps({"status": "success"})},
    ]
    agent = {"name": "builder", "coding_agent": cli, "model": MODELS[cli], "may_commit": True, "writes": ["lib/"]}
    repo.write("../config.yaml", json.dumps({"agents": [agent]}))
    command = ("run", "prompt", "add a discount", "--json", "--config", "../config.yaml")
    result = repo.sssf(*command, prefix=Clis(repo).prefix(steps))
    assert (result.status, result.phase["warnings"]) == (0, []), result.err
    assert repo.git("-C", "../up", "log", "--format=%s", "-4", "feat") == "Rate\nAdd a discount\nrate\nguide\n"
    assert repo.git("status", "--porcelain") == " M lib/cart.py\n"
    patch = repo.sssf("diff", "last").out.splitlines()
    assert [line for line in patch if line[0] in "+-" and line[:3] not in "+++---"] == [
        "+PERCENT = 5",
        "-RATE = 2",
        "+RATE = 3",
    ]
