"""Steps that follow a landing, in YAML and in Python."""

import os

import pytest

from sssf.core.base.errors import DeniedError
from sssf.core.sandbox import bubblewrap
from support import reply, scripted

STEPS = [
    {"name": "draft", "agent": "builder", "output": "proposal"},
    {"name": "rehearse", "rehearse": "g"},
    {"name": "land", "land": True},
    {"name": "after", "check": "after"},
]
SOURCE = """
def workflow(run):
    run.agent("draft", agent="builder", output="proposal")
    run.rehearse("rehearse", "g")
    assert len(run.land("land").commit) == 40
    run.check("after", "after")
"""


@pytest.mark.parametrize("workflow", ["steps", "flow.py"])
def test_the_steps_after_a_landing_run_on_resume(repo, workflow):
    try:
        bubblewrap.probe()
    except DeniedError as error:
        (pytest.fail if os.environ.get("SSSF_TEST_SANDBOX") else pytest.skip)(str(error))
    repo.write("flow.py", SOURCE)
    repo.configure(
        {
            "agents": [{"name": "builder", **scripted("touch lib/new\n" + reply(commands=[["sh", "-c", "exit"]]))}],
            "checks": {"after": "git cat-file -e HEAD:lib/new"},
            "workflows": {"steps": STEPS},
            "grants": {"g": {"role": "rehearsal", "writable_paths": ["lib/"], "allowed_bins": ["sh"]}},
            "committers": ["op@example.com"],
        }
    )
    started = repo.sssf("run", workflow, "x", "--id", "r", "--json")
    assert (started.status, started.phases) == (0, [("draft", "success"), ("rehearse", "success")])
    assert "waits" in repo.sssf("resume", "r").err
    assert "sssf resume r" in repo.sssf("proposal", "commit", started.json["proposal"]).err
    assert repo.sssf("resume", "r", "--json").phases == [("after", "success")]
    assert "has finished" in repo.sssf("resume", "r").err
