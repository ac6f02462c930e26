"""The real pi, Claude Code and Codex in a workflow, against a scripted model. Run with `make test-agents`."""

import json
import sys

import pytest
from real_clis import MODELS, Clis

from support import Repo

pytestmark = pytest.mark.real_agents
DONE = {"say": json.dumps({"status": "success", "changed_files": ["lib/new.py"]})}
# An idle limit that a CLI's start on a loaded machine does not reach.
SLOW_START = 8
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
    [(payload,)] = repo.query("SELECT payload_json FROM events WHERE type = 'agent_end'")
    usage = json.loads(payload)["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]) == (2000, 100, 2100)
    [(tokens, cost)] = repo.query("SELECT total_tokens, total_cost FROM sessions")
    assert (tokens, cost) == (2100, pytest.approx({"pi": 0.0075, "claude_code": 0.005, "codex": None}[cli]))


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
    result, _ = drive(
        repo, "codex", [DONE], agent={"tools": ["read"]}, defaults={"max_run_cost": 1, "max_run_tokens": 10**6}
    )
    assert "cannot be held to a tools list" in result.err and "reports no cost" in result.err


@pytest.mark.parametrize("cli", ["pi", "claude_code"])
def test_max_run_cost_ends_an_endless_agent(repo, cli):
    result, requests = drive(repo, cli, [{"shell": "sleep 0.2"}], defaults={"max_run_cost": 0.01})
    assert result.status == 1 and "max_run_cost" in result.phase["error"] and len(requests) < 8


@pytest.mark.parametrize("cli", ["pi", "claude_code", "codex"])
def test_max_run_tokens_ends_an_endless_agent(repo, cli):
    result, requests = drive(repo, cli, [{"shell": "sleep 0.2"}], defaults={"max_run_tokens": 3000})
    assert result.status == 1 and "max_run_tokens is 3,000" in result.phase["error"] and len(requests) < 8
    assert 3000 <= repo.sssf("runs", "--json").json["tokens"] <= 1050 * len(requests)


@pytest.mark.parametrize("cli", ["pi", "claude_code", "codex"])
def test_a_rate_limit_is_waited_out(repo, cli):
    clis = Clis(repo)
    clis.set_up(".pi/agent/settings.json", {"retry": {"enabled": False}})
    result, requests = clis.run_phase(cli, [{"status": 429}, DONE], defaults={"rate_limit_wait_seconds": 0.2})
    assert result.status == 0 and "met a rate limit" in result.err, result.err
    assert "A rate limit interrupted" in requests[-1] and "add a module" in requests[-1]


def in_background(command):
    return {"shell": command, "extra": {"run_in_background": True}}


def test_claude_code_is_waited_for_while_a_command_runs_in_the_background(repo):
    script = [in_background("sleep 4; echo built > lib/new.py"), {"say": "waiting for the build"}, DONE]
    result, requests = drive(repo, "claude_code", script)
    assert (result.status, result.outcomes) == (0, {"lib/new.py": "kept"}), result.err
    assert "task-notification" in requests[2] and "was not accepted" not in requests[2]
    assert not result.phase["warnings"]


def test_claude_code_s_endless_background_command_is_ended_and_the_correction_still_does_its_work(repo):
    work = {"write": [f"{repo.root}/lib/new.py", "x = 1\n"], "drip": 2.5}
    script = [in_background("sleep 876543"), {"say": "no envelope"}, work, DONE]
    result, _ = drive(repo, "claude_code", script, agent={"idle_timeout_seconds": SLOW_START})
    assert (result.status, result.outcomes) == (0, {"lib/new.py": "kept"}), result.err
    assert repo.query("SELECT attempt FROM phases WHERE name = 'build'") == [(2,)]
    assert "did not finish" in result.phase["warnings"][0]
    assert repo.sh("pgrep -f '^sleep 876543'", check=False) == ""


def test_claude_code_is_not_idle_while_a_long_reply_streams(repo):
    result, _ = drive(
        repo, "claude_code", [DONE | {"drip": SLOW_START + 2}], agent={"idle_timeout_seconds": SLOW_START}
    )
    assert result.status == 0, result.err


def test_codex_is_not_idle_while_its_command_runs(repo):
    script = [{"shell": f"sleep {SLOW_START + 2}", "extra": {"yield_time_ms": 30_000}}, DONE]
    result, _ = drive(repo, "codex", script, agent={"idle_timeout_seconds": SLOW_START})
    assert result.status == 0, result.err


MCP_SERVER = """
import json, sys
answers = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}},
    "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("look", "wipe")]},
    "tools/call": {"content": [{"type": "text", "text": "THE TICKET"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": answers.get(message["method"], {})}), flush=True)
"""


def test_claude_code_has_the_user_s_mcp_tools_but_for_those_they_deny(repo):
    clis = Clis(repo)
    clis.set_up(".claude.json", {"mcpServers": {"tracker": {"command": sys.executable, "args": ["-c", MCP_SERVER]}}})
    clis.set_up(".claude/settings.json", {"permissions": {"deny": ["mcp__tracker__wipe"]}})
    script = [{"tool": ["mcp__tracker__wipe", {}]}, {"tool": ["mcp__tracker__look", {}]}, DONE]
    result, requests = clis.run_phase("claude_code", script)
    assert result.status == 0 and ["THE TICKET" in request for request in requests] == [False, False, True]
    _, requests = clis.run_phase("claude_code", script, agent={"tools": ["read"]})
    assert "THE TICKET" not in requests[-1]


def test_what_claude_code_denies_itself_is_a_warning(repo):
    result, _ = drive(
        repo, "claude_code", [{"write": [f"{repo.root}/.vscode/a.json", "{}"]}, DONE], agent={"writes": None}
    )
    assert result.phase["warnings"] == ["a's own permissions denied Write: .vscode/a.json"]


def test_the_example_for_exec_works_on_a_fresh_claude_code(repo):
    clis = Clis(repo)
    clis.set_up(".claude.json", {})
    script = [{"write": [f"{repo.root}/src/new.py", "x = 1\n"]}, {"say": "done"}]
    claude = ["claude", "-p", "--permission-mode", "acceptEdits", "fix the failing test"]
    result = repo.sssf("exec", "--writes", "src/", "--", *claude, prefix=clis.prefix(script))
    assert result.status == 0 and repo.read("src/new.py") == "x = 1\n", result.err


def test_codex_s_sandbox_placeholders_are_no_breach(repo):
    result, _ = drive(repo, "codex", [{"shell": "sleep 2"}, DONE], agent={"on_breach": "stop"})
    assert (result.status, result.breaches) == (0, {}), result.err


def test_claude_code_s_sandbox_placeholders_are_no_breach(repo):
    clis = Clis(repo)
    sandbox = {"enabled": True, "failIfUnavailable": True, "enableWeakerNestedSandbox": True}
    clis.set_up(".claude/settings.json", {"sandbox": sandbox})
    script = [{"shell": "ls -A; sleep 2"}, DONE]
    result, requests = clis.run_phase("claude_code", script, agent={"on_breach": "stop"})
    assert (result.status, result.breaches) == (0, {}), result.err
    assert ".bashrc" in json.dumps(json.loads(requests[1])["messages"][-2:])


def test_claude_code_s_subagent_in_a_worktree_is_no_breach(repo):
    arguments = {"description": "d", "prompt": "p", "isolation": "worktree", "run_in_background": False}
    script = [{"tool": ["Agent", arguments]}, {"shell": "pwd; sleep 2"}, DONE]
    result, requests = drive(repo, "claude_code", script, agent={"on_breach": "stop"})
    assert (result.status, result.breaches) == (0, {}), result.err
    assert ".claude/worktrees/" in requests[2]


def test_claude_code_s_tools_may_have_a_space_within_brackets(repo):
    script = [{"shell": "git tag permitted"}, {"shell": "git branch denied"}, DONE]
    result, _ = drive(repo, "claude_code", script, agent={"tools": "Read, Bash(git tag:*)"})
    assert repo.git("tag") == "permitted\n" and "denied" not in repo.git("branch"), result.err


def test_codex_commits_in_a_linked_worktree(repo):
    repo.git("worktree", "add", "-q", "../linked")
    linked = Repo(repo.root.parent / "linked")
    script = [{"shell": "echo x > lib/new.py; git add lib; git commit -qm 'by codex'"}, DONE]
    result, _ = drive(linked, "codex", script, agent={"may_commit": True})
    assert result.status == 0 and linked.git("log", "-1", "--format=%s") == "by codex\n", result.err


def test_codex_keeps_the_user_s_own_instructions(repo):
    clis = Clis(repo)
    clis.set_up(".codex/config.toml", 'developer_instructions = "THEIRS"' + repo.read("../home/.codex/config.toml"))
    _, requests = clis.run_phase("codex", [{"say": "no envelope"}, DONE])
    assert [(request.count("THEIRS"), request.count("MARKER")) for request in requests] == [(1, 1), (1, 1)]


PI_SUBAGENT = """
const usage = { input: 7, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 7, cost: { input: 1, output: 0, cacheRead: 0, cacheWrite: 0, total: 1 } };
export default (pi) => pi.registerTool({
  name: "delegate", label: "delegate", description: "d", parameters: { type: "object", properties: {} },
  execute: async () => ({ content: [{ type: "text", text: "done" }], details: {}, usage }),
});
"""


def test_what_pi_s_tools_spend_is_counted(repo):
    repo.write("ext.ts", PI_SUBAGENT)
    result, _ = drive(repo, "pi", [{"tool": ["delegate", {}]}, DONE], agent={"harness_engineering": ["ext.ts"]})
    assert result.phase["cost"] == pytest.approx(1.0075)
    assert repo.query("SELECT total_tokens FROM sessions") == [(2107,)]


def test_what_pi_s_compaction_spends_is_counted(repo):
    clis = Clis(repo)
    clis.set_up(".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 1}})
    result, requests = clis.run_phase("pi", [{"shell": "true"}, DONE | {"tokens": 127_000}, {"say": "a summary"}])
    assert result.status == 0 and len(requests) > 2, result.err
    assert repo.query("SELECT total_tokens FROM sessions") == [(126_000 + 1050 * len(requests),)]


@each_cli
def test_each_change_names_its_call(repo, cli):
    read = {"pi": ["read", {"path": "lib/tax.py"}], "claude_code": ["Read", {"file_path": f"{repo.root}/lib/tax.py"}]}
    calls = [{"shell": "sleep 1; echo a > lib/shell.py"}, {"write": [f"{repo.root}/lib/new.py", "x\n"]}]
    if cli in read:
        calls.insert(0, {"tool": read[cli]})
    drive(repo, cli, [{"calls": calls}, DONE])
    blamed = dict(repo.query("SELECT path, tool_call FROM changes"))
    assert blamed["lib/new.py"].endswith(": lib/new.py") and "cannot tell" not in str(blamed)
    assert "echo a > lib/shell.py" in blamed["lib/shell.py"]


def test_a_change_during_two_shell_calls_blames_neither(repo):
    wait = "until [ -e {} ]; do sleep 0.05; done".format
    calls = [
        {"shell": f"{wait('../on')}; touch lib/a; sleep 1; touch ../off"},
        {"shell": f"touch ../on; {wait('../off')}"},
    ]
    drive(repo, "pi", [{"calls": calls}, DONE])
    [(blamed,)] = repo.query("SELECT tool_call FROM changes")
    assert blamed.startswith("cannot tell") and blamed.count("bash:") == 2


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
