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


def run_job(repo, temp):
    """Each step's exit status. The tools are installed already."""
    job = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])["jobs"]["build"]
    runner = {"CI": "true", "RUNNER_TEMP": str(temp), "GITHUB_STEP_SUMMARY": str(temp / "summary.md")}
    runner["PATH"] = f"{Path(SSSF).parent}:{os.environ['PATH']}"
    statuses = {}
    for step in job["steps"]:
        if "run" in step and step["name"] != "Install" and (step.get("if") == "always()" or not any(statuses.values())):
            own = {name: REQUEST if "inputs.request" in value else "" for name, value in step.get("env", {}).items()}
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
