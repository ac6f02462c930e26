"""The workflows in the manual, run as they are printed."""

import re
from pathlib import Path

from sssf.core.api.testing import Reply, ScratchProject

DOCS = Path(__file__).parents[2] / "docs"


def python_in(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_first_workflow_passes_its_test(tmp_path):
    workflow, test = python_in("python.md")
    names = {"__name__": "mine"}
    exec(workflow + test.replace("from mine import workflow", ""), names)
    names["test_a_red_test_goes_back_to_the_builder"](tmp_path)


def test_the_ported_script(tmp_path):
    [source] = python_in("from-sssf.md")
    (tmp_path / "ported.py").write_text(source)
    project = ScratchProject(tmp_path)
    project.agent("planner", Reply(milestones=[]), Reply(milestones=["one", "two"]))
    project.agent("builder", Reply({"a": "1"}), Reply({"a": "2"}), Reply({"b": "3"}))
    project.check("test", False, True, True)
    trial = project.run(tmp_path / "ported.py")
    assert trial.passed, trial.error
    assert " ".join(trial.phases) == "plan build_1 test_1 fix_1 retest_1 commit_1 build_2 test_2 commit_2"
