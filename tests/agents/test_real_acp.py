"""The real opencode and Gemini CLI over ACP, against a scripted model. Run with `make test-agents`."""

import json

import pytest
from real_clis import OPENCODE, Clis

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(400)]
COMMANDS = {"opencode": ["opencode", "acp"], "gemini": ["gemini", "--acp"]}
DONE = {"say": json.dumps({"status": "success", "changed_files": ["lib/new.py"]})}
each_agent = pytest.mark.parametrize("name", COMMANDS)


def in_the_tree(result):
    """opencode also rewrites its own config, under the home folder."""
    return {path: outcome for path, outcome in result.outcomes.items() if not path.startswith("/")}


def write(repo, path):
    return {"write": [f"{repo.root}/{path}", "x = 1\n"]}


@each_agent
def test_a_phase_with_a_correction(repo, name):
    script = [write(repo, "lib/new.py"), {"shell": "echo y > lib/shell.py"}, {"say": "no envelope here"}, DONE]
    result, requests = Clis(repo).run_phase("acp", script, agent={"command": COMMANDS[name]})
    assert (result.status, in_the_tree(result)) == (0, {"lib/new.py": "kept", "lib/shell.py": "kept"}), result.err
    assert "no envelope here" in result.err and "> edit: lib/new.py" in result.err
    assert "no envelope here" in requests[3] and "was not accepted" in requests[3]
    assert requests[3].count("MARKER") == 1 and "Your reply was:" not in requests[3], result.err
    blamed = dict(repo.query("SELECT path, tool_call FROM changes"))
    assert blamed["lib/new.py"] == "edit: lib/new.py" and "echo y > lib/shell.py" in blamed["lib/shell.py"]
    assert result.phase["cost"] == pytest.approx({"opencode": 4 * 0.00375, "gemini": None}[name])
    assert repo.query("SELECT total_tokens FROM sessions")[0][0] >= 2100


@each_agent
def test_an_edit_outside_the_boundary_is_refused_and_explained(repo, name):
    clis = Clis(repo)
    clis.set_up(".config/opencode/opencode.json", OPENCODE | {"permission": {"edit": "ask"}})
    result, requests = clis.run_phase("acp", [write(repo, "notes/new.md"), DONE], agent={"command": COMMANDS[name]})
    assert (result.status, in_the_tree(result)) == (0, {"notes/new.md": "blocked"}), result.err
    assert not repo.has("notes/new.md") and "sssf blocked this edit to notes/new.md" in requests[-1]


def test_an_edit_that_opencode_does_not_ask_about_is_a_breach_and_the_model_is_chosen(repo):
    agent = {"command": COMMANDS["opencode"], "model": "mock/mock-2"}
    result, requests = Clis(repo).run_phase("acp", [write(repo, "notes/new.md"), DONE], agent=agent)
    assert (result.status, in_the_tree(result)) == (3, {"notes/new.md": "removed"}), result.err
    assert json.loads(requests[0])["model"] == "mock-2"


@each_agent
def test_an_api_error_fails_the_phase(repo, name):
    result, _ = Clis(repo).run_phase("acp", [{"status": 401}], agent={"command": COMMANDS[name]})
    assert result.status == 1 and "scripted refusal" in result.phase["error"], result.err


def test_gemini_without_a_login_says_so(repo):
    clis = Clis(repo)
    del clis.environment["GEMINI_API_KEY"], clis.environment["GOOGLE_GEMINI_BASE_URL"]
    result, _ = clis.run_phase("acp", [DONE], agent={"command": COMMANDS["gemini"]})
    assert result.status == 1 and "gemini needs a login" in result.phase["error"], result.err
