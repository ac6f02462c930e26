"""Hooks, with a stand-in for Claude Code that calls the real relay. The CLIs themselves are in test_real_hooks.py."""

import json
import os
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from driving import HOLD, go, in_workflow

from sssf.core.agents import relay
from support import wait_for

# `hook EVENT FIELDS` prints our answer. `edit PATH` writes it unless that is refused. $OUT/heard gets all we say.
CLAUDE = r"""#!/bin/bash
[ "$1" = --version ] && exec echo 9.0.0
cat >> $OUT/heard
hook() { echo "{\"hook_event_name\": \"$1\"${2:+, $2}}" | RELAY $SSSF_HOOK_FOLDER/socket | tee -a $OUT/heard; }
call() { hook PreToolUse "\"tool_use_id\": \"$1\", \"tool_name\": \"$2\", \"tool_input\": {$3}${4:+, $4}"; }
edit() { [ "$(call e Write "\"file_path\": \"$1\"")" ] || echo x >> "$1"; hook PostToolBatch; }
{
hook UserPromptSubmit '"prompt": "go"'
SCRIPT
hook Stop
} > /dev/null
echo '{"type": "result", "session_id": "s", "result": "{\"status\": \"success\"}"}'
"""


@pytest.fixture
def claude(repo, monkeypatch):
    def install(script, steps=("build",), **settings):
        command = shlex.join([sys.executable, "-IS", relay.__file__])
        repo.write("../bin/claude", CLAUDE.replace("RELAY", command).replace("SCRIPT", script))
        repo.sh("chmod +x ../bin/claude")
        monkeypatch.setenv("PATH", f"{repo.root.parent}/bin:{os.environ['PATH']}")
        agent = {"name": "a", "coding_agent": "claude_code", "writes": ["lib/"], "block_edits": True, **settings}
        defaults = {"protected_files": ["lib/tax.py"], "forbidden_globs": ["**/*.vault"]}
        phases = [{"name": name, "agent": "a", "output": "generic"} for name in steps]
        repo.configure({"defaults": defaults, "agents": [agent], "workflows": {"w": phases}})

    return install


def heard(repo):
    return repo.read("../heard")


def test_exactly_what_would_be_a_breach_is_blocked(repo, claude):
    repo.sh("mkdir out; touch out/old; ln -s ../notes lib/link; git add lib; git commit -qm link")
    refused = ("notes/todo.md", "lib/tax.py", "lib/a.vault", ".env", ".git/config", "sssf.config.yaml", "lib/link/new")
    permitted = ("lib/cart.py", "out/a.vault", "a.log", "../elsewhere", "$SSSF_HANDOFF_DIR/plan.md")
    claude("\n".join(f"edit {path}" for path in (*refused, *permitted)))
    result = repo.sssf("run", "w", "go", "--json")
    blocked = {change["path"]: change["change"] for change in result.phase["changes"] if change["outcome"] == "blocked"}
    assert result.status == 0 and not result.breaches, result.err
    assert set(blocked) == {*refused[:-1], "notes/new"}
    assert (blocked["notes/todo.md"], blocked["notes/new"]) == ("modified", "added")
    assert all(map(repo.has, permitted[:-1])) and repo.sh("ls .sssf/sessions/*/context_handoff") == "plan.md\n"


def test_each_change_names_its_call_or_says_that_it_cannot_tell(repo, claude):
    claude("""
        call 1 Read '"file_path": "lib/read"'; touch lib/read; hook PostToolBatch
        call 2 Bash '"command": "one"'; touch lib/one; git add lib; git commit -qm one
        call 3 Bash '"command": "two"'; touch lib/both; edit lib/edited
        call 4 Bash '"command": "commit"'; git commit -q --allow-empty -m two; hook PostToolBatch
        call 5 Bash '"command": "innocent"'
    """, may_commit=True)  # fmt: skip
    assert repo.sssf("run", "w", "go").status == 0
    assert dict(repo.query("SELECT path, tool_call FROM changes")) == {
        "lib/read": "cannot tell: no call that could write it was running",
        "lib/one": "Bash: one",
        "lib/both": "cannot tell: Bash: one or Bash: two",
        "lib/edited": "Write: lib/edited",
        ".git/refs/heads/main": "Bash: commit",
    }


def test_a_call_with_nothing_new_to_hold_does_not_wait_for_the_ledger_and_is_in_it_while_it_runs(repo, claude):
    claude(f"""touch $OUT/prompted; {HOLD}; call 1 Bash '"command": "one"'; touch $OUT/answered; {HOLD}""")
    run = repo.spawn("run", "w", "go", stdout=subprocess.DEVNULL)
    wait_for(lambda: repo.has("../prompted"))
    with closing(sqlite3.connect(repo.state / "ledger.db")) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        go(repo)
        wait_for(lambda: repo.has("../answered"), seconds=20)
    wait_for(lambda: repo.sssf("log", "--json").lines[0]["label"] == "Bash: one")
    go(repo)
    assert run.wait() == 0


async def test_one_key_allows_a_blocked_path_for_the_rest_of_the_run_but_no_forbidden_one(repo, claude):
    first = f"edit notes/todo.md; edit z.vault; {HOLD}; edit notes/todo.md"
    claude(f"if [ $SSSF_PHASE = build ]; then {first}; else edit notes/todo.md; fi", steps=("build", "again"))
    async with in_workflow(repo, "w") as ui:
        await ui.sees("blocked  M notes/todo.md", "blocked  A z.vault", "Tried by Write")
        await ui.press("home", "w", sees="Allowed notes/todo.md")
        await ui.press("down", sees="forbidden by")
        await ui.press("w", sees="nobody can allow")
        go(repo)
        await ui.sees("REVIEW", "0 breaches")
        await ui.press("a", sees="● again")
        await ui.sees("REVIEW", "M notes/todo.md")
        await ui.press("a", sees="SUCCESS")
    assert repo.read("notes/todo.md") == "# To do\nx\nx\n" and not repo.has("z.vault")
    assert "now allows you to write notes/todo.md" in heard(repo)


async def test_a_reverted_path_that_is_then_blocked_can_be_allowed(repo, claude):
    claude(f"echo x > notes/a; while [ -e notes/a ]; do sleep 0.05; done; edit notes/a; {HOLD}; edit notes/a")
    async with in_workflow(repo, "w") as ui:
        await ui.sees("BREACH  A notes/a", "1 + x")
        await ui.press("R", sees="w allow")
        await ui.press("w", sees="Allowed notes/a")
        go(repo)
        await ui.sees("REVIEW")
    assert repo.has("notes/a") and "were reverted, and are gone: notes/a" in heard(repo)


@pytest.mark.parametrize("ending", ["hook PostToolBatch", ""], ids=["in time", "too late"])
async def test_comments_reach_an_agent_that_is_still_working(repo, claude, ending):
    claude(f"if [ $SSSF_ATTEMPT = 1 ]; then edit lib/new.py; {HOLD}; {ending or 'true'}; fi")
    async with in_workflow(repo, "w") as ui:
        await ui.sees("A lib/new.py")
        await ui.press("c", sees="Comment on")
        await ui.enter("shorter", sees="1 comment written")
        await ui.press("C", sees="will be told")
        go(repo)
        await ui.sees("REVIEW")
    assert heard(repo).count("shorter") == 1
    assert repo.query("SELECT attempt FROM phases WHERE name = 'build'") == [(1 if ending else 2,)]


async def test_a_rewind_is_told_to_the_agent_and_not_to_its_subagent(repo, claude):
    claude(
        f"""edit lib/new.py; {HOLD}; hook PostToolBatch '"agent_id": "x"'; echo PARENT >> $OUT/heard; hook PostToolBatch"""
    )
    async with in_workflow(repo, "w") as ui:
        await ui.sees("A lib/new.py")
        start = repo.sssf("log", "r1", "--json").lines[-1]["id"]
        assert repo.sssf("restore", "r1", "--to", start, "--yes").status == 0
        go(repo)
        await ui.sees("REVIEW")
    assert "earlier version of these: lib/new.py" in heard(repo).partition("PARENT")[2]


def test_a_resumed_conversation_hears_what_was_rolled_back(repo, claude):
    claude("[ -e $OUT/once ] || touch $OUT/once notes/a lib/b")
    assert repo.sssf("run", "w", "go", "--id", "r1").status == 3
    assert repo.sssf("restore", "r1", "lib/b", "--yes").status == 0
    assert repo.sssf("resume", "r1").status == 0
    assert "are gone: notes/a" in heard(repo) and "earlier version of these: lib/b" in heard(repo)


def test_what_is_no_hook_event_gets_no_answer_and_decides_nothing(repo, claude):
    odd = [
        '"tool_input": 3, "background_tasks": 4',
        '"tool_name": "Write", "tool_input": {"file_path": "a\\u0000\\ud800"}',
    ]
    events = "\n".join(f"hook PreToolUse {shlex.quote(fields)}" for fields in odd)
    claude(f"""touch notes/a; {events}; hook Waive '"path": "notes/a"'; hook '{json.dumps("{")}'""")
    result = repo.sssf("run", "w", "go", "--json")
    assert (result.status, result.outcomes) == (3, {"notes/a": "removed"}), result.err


def test_an_edit_whose_message_is_past_the_limit_is_refused(repo, claude):
    start = '{"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": {"file_path": "top", "content": "'
    message = f"echo -n '{start}'; head -c 33M /dev/zero | tr '\\0' x; echo '\"}}}}'"
    claude(f"({message}) | {sys.executable} -IS {relay.__file__} $SSSF_HOOK_FOLDER/socket > $OUT/answer")
    result = repo.sssf("run", "w", "go", "--json")
    assert '"deny"' in repo.read("../answer") and "over the limit of 32 MiB" in result.phase["warnings"][0]
