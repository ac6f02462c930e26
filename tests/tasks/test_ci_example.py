"""The manual's CI job, run step by step with a scripted agent."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from support import SSSF, reply, scripted

PAGE = Path(__file__).parents[2] / "docs/ci.md"
REQUEST = "--raise the rate; $(touch injected)"


def run_job(repo, temp, example=0, values=None):
    """Each step's exit status. The tools are installed already."""
    job = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[example])["jobs"]["build"]
    values = values or {"inputs.request": REQUEST}
    runner = {"CI": "true", "RUNNER_TEMP": str(temp), "GITHUB_STEP_SUMMARY": str(temp / "summary.md")}
    runner["PATH"] = f"{Path(SSSF).parent}:{os.environ['PATH']}"
    statuses = {}
    for step in job["steps"]:
        if "run" in step and step["name"] != "Install" and (step.get("if") == "always()" or not any(statuses.values())):
            own = {name: values.get(value.strip("${} "), "") for name, value in step.get("env", {}).items()}
            command = ["bash", "-e", "-c", step["run"]]
            done = subprocess.run(command, cwd=repo.root, env=os.environ | runner | own, stdin=subprocess.DEVNULL)
            statuses[step["name"]] = done.returncode
    return statuses


@pytest.mark.parametrize(("also", "status"), [("", 0), ("echo pass > exam/grade.py", 3)])
def test_the_job_posts_its_summary(repo, tmp_path, also, status):
    envelope = reply(summary="Raised the rate", changed_files=["lib/tax.py"])
    builder = {"name": "builder", "writes": ["lib/"], **scripted(f"echo 'RATE = 2' > lib/tax.py\n{also}\n{envelope}")}
    repo.configure({"agents": [builder], "checks": {"test": "grep -q 2 lib/tax.py"}})
    assert run_job(repo, tmp_path) == {"Run": status, "Summary": 0}
    summary = (tmp_path / "summary.md").read_text()
    assert "raise the rate" in summary and "+RATE = 2" in summary and ("exam/grade.py" in summary) == bool(also)
    assert json.loads((tmp_path / "report.json").read_text())["status"] == ("fail" if also else "success")
    repo.sh("git checkout -q .; git apply ../change.patch")
    assert repo.read("lib/tax.py") == "RATE = 2\n" and not repo.has("injected")


def test_a_cell_of_the_matrix(repo, tmp_path):
    repo.write("queue/discount.md", "Add a discount")
    repo.commit()
    builder = scripted('echo "$SSSF_MODEL $PROMPT" > lib/new\n' + reply(changed_files=["lib/new"]))
    repo.configure({"agents": [{"name": "builder", **builder}], "checks": {"test": "grep 'Add a discount' lib/new"}})
    assert run_job(repo, tmp_path, 1, {"matrix.task": "discount", "matrix.model": "opus"}) == {"Run": 0, "Summary": 0}
    assert json.loads((tmp_path / "run.json").read_text())["models"] == ["opus"]
    assert "+opus" in (tmp_path / "change.patch").read_text() and "`opus`" in (tmp_path / "summary.md").read_text()
