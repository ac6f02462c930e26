"""The manual's recipes for many runs, typed as they are printed."""

import os
import re
from pathlib import Path

import pytest

from support import SSSF, reply, scripted

PAGE = Path(__file__).parents[2] / "docs/overnight.md"
QUEUE, COMPARE, KEEP = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def project(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(SSSF).parent), prepend=os.pathsep)
    builder = scripted(
        'grep -q impossible <<< "$PROMPT" && exit 1\necho "$SSSF_MODEL" > lib/new\n' + reply(changed_files=["lib/new"])
    )
    repo.configure({"agents": [{"name": "builder", **builder}], "checks": {"test": "test -e lib/new"}})


def test_a_night_s_queue(repo):
    for name in ("an impossible one", "b", "c", "d"):
        repo.write(f"../home/queue/{name}.md", f"Do {name}")
    listing = repo.sh(f"set +e\n{QUEUE}")
    assert (listing.count("success"), listing.count("fail")) == (3, 1), repo.sh("cat ~/queue/*.log")
    assert repo.git("status", "--porcelain") == ""


def test_one_task_for_three_models(repo):
    printed = repo.sh(COMPARE)
    assert all(re.search(rf"discount-{model} .* success +{model} ", printed) for model in ("haiku", "sonnet", "opus"))
    assert printed.count("1 file changed") == 3
    repo.sh(KEEP)
    assert repo.read("lib/new") == "sonnet\n" and len(repo.git("worktree", "list").splitlines()) == 1
