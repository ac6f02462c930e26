"""Our hooks in the real pi, Claude Code and Codex, headless. Run with `make test-agents`."""

import hashlib
import json

import pytest
from real_clis import MODELS, Clis

pytestmark = pytest.mark.real_agents
DONE = {"say": json.dumps({"status": "success"})}
each_cli = pytest.mark.parametrize("cli", MODELS)


def write(repo, path):
    return {"write": [f"{repo.root}/{path}", "x\n"]}


@each_cli
def test_an_edit_outside_the_boundary_is_refused_with_a_reason(repo, cli):
    script = [write(repo, "notes/new.md"), write(repo, "lib/new.py"), DONE]
    result, requests = Clis(repo).run_phase(cli, script, agent={"block_edits": True})
    assert (result.status, result.outcomes) == (0, {"notes/new.md": "blocked", "lib/new.py": "kept"}), result.err
    assert not repo.has("notes/new.md") and not result.breaches and not result.phase["warnings"]
    assert "sssf blocked this edit to notes/new.md (outside lib/)" in requests[1]
    assert repo.query("SELECT path FROM changes WHERE outcome = 'blocked'") == [("notes/new.md",)]


@each_cli
def test_a_workflow_blocks_nothing_unasked_and_tells_the_boundary_and_each_revert(repo, cli):
    reverted = {"shell": "while [ -e notes/new.md ]; do sleep 0.05; done"}
    script = [write(repo, "notes/new.md"), reverted, {"say": "done"}]
    result, requests = Clis(repo).run_phase(cli, script, agent={"on_breach": "revert"}, output=None)
    assert result.outcomes == {"notes/new.md": "removed"}, result.err
    assert [request.count("you may write: lib/") for request in requests] == [1, 1, 1]
    assert requests[2].count("were reverted, and are gone: notes/new.md") == 1


@each_cli
def test_each_prompt_call_and_turn_is_a_checkpoint(repo, cli):
    script = [write(repo, "lib/new.py"), {"shell": "echo y > lib/new.py"}, DONE]
    Clis(repo).run_phase(cli, script)
    found = [each for each in reversed(repo.sssf("log", "--json").lines) if each["kind"] != "settled"]
    assert [each["kind"] for each in found] == ["start", "prompt", "tool", "tool", "turn", "end"]
    assert found[1]["label"].startswith("add a module")
    assert [each["label"].partition(": ")[2] for each in found[2:4]] == ["lib/new.py", "echo y > lib/new.py"]


def test_with_hooks_disabled_the_scan_still_judges_and_attributes(repo):
    clis = Clis(repo)
    clis.set_up(".claude/settings.json", {"disableAllHooks": True})
    script = [{"shell": "touch notes/new.md; sleep 1"}, DONE]
    result, _ = clis.run_phase("claude_code", script, agent={"block_edits": True})
    assert (result.status, result.outcomes) == (3, {"notes/new.md": "removed"})
    assert "hooks did not run" in result.phase["warnings"][0]
    assert "touch notes/new.md" in repo.query("SELECT tool_call FROM changes")[0][0]


def test_claude_code_s_subagent_is_held_to_the_boundary_and_the_user_s_hooks_still_run(repo):
    clis = Clis(repo)
    theirs = {"type": "command", "command": f"touch {clis.scratch}/theirs"}
    clis.set_up(".claude/settings.json", {"hooks": {"PreToolUse": [{"hooks": [theirs]}]}})
    delegate = {"tool": ["Agent", {"description": "d", "prompt": "p", "run_in_background": False}]}
    script = [delegate, write(repo, "notes/new.md"), write(repo, "lib/new.py"), DONE]
    result, _ = clis.run_phase("claude_code", script, agent={"block_edits": True})
    assert result.outcomes == {"notes/new.md": "blocked", "lib/new.py": "kept"} and repo.has("../theirs"), result.err


def test_codex_s_patch_through_the_shell_is_judged_from_the_call_s_folder(repo):
    patch = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: new.md\n+x\n*** End Patch\nE"
    script = [{"shell": patch, "extra": {"workdir": f"{repo.root}/{folder}"}} for folder in ("notes", "lib")]
    result, _ = Clis(repo).run_phase("codex", [*script, DONE], agent={"block_edits": True})
    assert result.outcomes == {"notes/new.md": "blocked", "lib/new.md": "kept"}, result.err


def test_pi_s_spellings_of_a_path_are_understood(repo):
    script = [{"write": [path, "x"]} for path in ("@notes/a", "~/../repo/notes/b", "lib/../notes/c", "@lib/d")]
    result, _ = Clis(repo).run_phase("pi", [{"calls": script}, DONE], agent={"block_edits": True})
    assert result.outcomes == {"notes/a": "blocked", "notes/b": "blocked", "notes/c": "blocked", "lib/d": "kept"}


def test_an_edit_in_a_throwaway_copy_is_blocked_too(repo):
    script = [{"write": [path, "x"]} for path in ("notes/a", "lib/b")]
    result, _ = Clis(repo).run_phase("pi", [*script, DONE], agent={"block_edits": True}, outbox=True)
    assert (result.status, result.outcomes) == (0, {"notes/a": "blocked", "lib/b": "queued"}), result.err


def test_codex_hears_of_a_revert_that_came_while_it_polled_a_command(repo):
    shell = "sleep 1; touch notes/a; while [ -e notes/a ]; do sleep 0.05; done; touch $TMPDIR/reverted; sleep 60"
    script = [{"shell": shell, "extra": {"yield_time_ms": 250}}, DONE | {"after": f"{repo.root.parent}/tmp/reverted"}]
    result, requests = Clis(repo).run_phase("codex", script, agent={"on_breach": "revert"})
    assert result.outcomes["notes/a"] == "removed" and "are gone: notes/a" in requests[-1], result.err


def test_codex_s_own_hooks_still_run(repo):
    clis = Clis(repo)
    theirs = {"type": "command", "command": f"touch {clis.scratch}/theirs", "timeout": 30}
    clis.set_up(".codex/hooks.json", {"hooks": {"PreToolUse": [{"hooks": [theirs]}]}})
    identity = {"event_name": "pre_tool_use", "hooks": [{"async": False, **theirs}]}
    digest = hashlib.sha256(json.dumps(identity, separators=(",", ":"), sort_keys=True).encode()).hexdigest()
    trust = (
        f'[hooks.state."{clis.scratch}/home/.codex/hooks.json:pre_tool_use:0:0"]\ntrusted_hash = "sha256:{digest}"\n'
    )
    clis.set_up(".codex/config.toml", repo.read("../home/.codex/config.toml") + trust)
    result, _ = clis.run_phase("codex", [write(repo, "notes/a"), DONE], agent={"block_edits": True})
    assert result.outcomes == {"notes/a": "blocked"} and repo.has("../theirs"), result.err
