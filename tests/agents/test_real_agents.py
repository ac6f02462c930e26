"""The real pi, Claude Code and Codex in a workflow, against a scripted model. Run with `make test-agents`."""

import json

import pytest
from real_clis import MODELS, Clis

pytestmark = pytest.mark.real_agents
DONE = {"say": json.dumps({"status": "success", "changed_files": ["lib/new.py"]})}
each_cli = pytest.mark.parametrize("cli", MODELS)


def drive(repo, *arguments, **options):
    return Clis(repo).run_phase(*arguments, **options)


@each_cli
def test_a_phase(repo, cli):
    script = [{"write": [f"{repo.root}/lib/new.py", "x = 1\n"]}, DONE]
    result, requests = drive(repo, cli, script, "/help " + "long " * 50_000 + "END", gates=["diff_matches_claims"])
    assert (result.status, result.outcomes) == (0, {"lib/new.py": "kept"}), result.err
    assert repo.read("lib/new.py") == "x = 1\n"
    assert all(words in requests[0] for words in ("MARKER", "/help long", "long END", MODELS[cli].split("/")[-1]))
    assert '"effort": "high"' in requests[0] or "budget_tokens" in requests[0]
    [(name,)] = repo.query("SELECT name FROM events WHERE type = 'tool_call'")
    assert name.endswith(": lib/new.py")


@each_cli
def test_a_correction_resumes_the_conversation(repo, cli):
    result, requests = drive(repo, cli, [{"say": "no envelope here"}, DONE])
    assert result.status == 0, result.err
    assert "no envelope here" in requests[1] and "was not accepted" in requests[1]
    assert requests[1].count("add a module") == 1 and "Your reply was:" not in requests[1]
    [(tokens, cost)] = repo.query("SELECT total_tokens, total_cost FROM sessions")
    assert (tokens, cost) == (2100, pytest.approx({"pi": 0.0075, "claude_code": 0.005, "codex": 0}[cli]))


@each_cli
def test_a_breach_through_the_shell_tool(repo, cli):
    repo.sh("echo mine >> notes/todo.md")
    result, _ = drive(repo, cli, [{"shell": "echo gone > notes/todo.md; sleep 0.5"}, DONE])
    assert (result.status, result.outcomes) == (3, {"notes/todo.md": "restored"}), result.err
    assert repo.read("notes/todo.md") == "# To do\nmine\n"
    assert "echo gone" in repo.query("SELECT tool_call FROM changes")[0][0]


@each_cli
def test_an_api_error_fails_the_phase(repo, cli):
    result, requests = drive(repo, cli, [{"status": 401}])
    assert result.status == 1 and "401" in result.phase["error"] and len(requests) <= 2


@pytest.mark.parametrize("cli", ["pi", "claude_code"])
def test_a_tools_list_and_an_observer_hold(repo, cli):
    def offered(requests):
        names = {tool["name"].lower() for tool in json.loads(requests[0]).get("tools", [])}
        return sorted(names - {"deferredtoolplaceholder"})

    assert offered(drive(repo, cli, [DONE], agent={"tools": ["Read", "shell"]})[1]) == ["bash", "read"]
    assert offered(drive(repo, cli, [DONE], agent={"tools": []})[1]) == []
    result, requests = drive(repo, cli, [{"shell": "touch ../ran"}, DONE], observer=True)
    assert "bash" not in offered(requests) and not repo.has("../ran") and result.status == 0


def test_codex_says_what_it_cannot_honour(repo):
    result, _ = drive(repo, "codex", [DONE], agent={"tools": ["read"]}, defaults={"max_run_cost": 1})
    assert "cannot be held to a tools list" in result.err and "reports no cost" in result.err


@pytest.mark.parametrize("cli", ["pi", "claude_code"])
def test_max_run_cost_ends_an_endless_agent(repo, cli):
    result, requests = drive(repo, cli, [{"shell": "sleep 0.2"}], defaults={"max_run_cost": 0.01})
    assert result.status == 1 and "max_run_cost" in result.phase["error"] and len(requests) < 8


def test_claude_code_that_stays_alive_after_its_result(repo):
    result, _ = drive(repo, "claude_code", [{"shell": "sleep 876543", "extra": {"run_in_background": True}}, DONE])
    assert result.status == 0 and repo.sh("pgrep -f '^sleep 876543'", check=False) == ""


def test_pi_loads_an_extension_and_a_prompt_file(repo):
    repo.write(
        "ext.ts", 'import { writeFileSync } from "node:fs";\nexport default () => writeFileSync("../loaded", "");\n'
    )
    repo.write("system.md", "FROM A FILE")
    result, requests = drive(
        repo, "pi", [DONE], agent={"harness_engineering": ["ext.ts"], "prompt_engineering": {"system": "system.md"}}
    )
    assert result.status == 0 and repo.has("../loaded") and "FROM A FILE" in requests[0]


@each_cli
def test_a_secret_in_a_tool_call_stays_out_of_the_trace(repo, cli):
    result, _ = drive(repo, cli, [{"shell": "echo KEY=hunter2 > .env; cat .env; sleep 0.2"}, DONE])
    assert result.outcomes == {".env": "removed"}
    assert not any(b"hunter2" in path.read_bytes() for path in repo.state.glob("trace.db*"))
