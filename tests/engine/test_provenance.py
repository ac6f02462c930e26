"""Which prompt, tool call and program made each change, and taking back one call."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from sssf.core.agents import relay

# A stand-in for Claude Code that calls the real relay. `shell COMMAND` is one tool call.
CLAUDE = r"""#!/bin/bash
[ "$1" = --version ] && exec echo 9.0.0
hook() { echo "{\"hook_event_name\": \"$1\"${2:+, $2}}" | RELAY $SSSF_HOOK_FOLDER/socket; }
shell() {
    hook PreToolUse "\"tool_use_id\": \"$((++id))\", \"tool_name\": \"Bash\", \"tool_input\": {\"command\": \"$1\"}"
    bash -c "$1"
    hook PostToolBatch
}
{
hook UserPromptSubmit '"prompt": "go"'
SCRIPT
hook Stop
} > /dev/null
echo '{"type": "result", "session_id": "s", "result": "{\"status\": \"success\"}"}'
"""


@pytest.fixture
def calls(repo, monkeypatch):
    """Runs these commands as tool calls, and returns the row of `log` for each."""

    def run(*commands, request="tidy the shop", flags=()):
        script = "\n".join(f"shell {shlex.quote(command)}" for command in commands)
        command = shlex.join([sys.executable, "-IS", relay.__file__])
        repo.write("../bin/claude", CLAUDE.replace("RELAY", command).replace("SCRIPT", script))
        repo.sh("chmod +x ../bin/claude")
        monkeypatch.setenv("PATH", f"{repo.root.parent}/bin:{os.environ['PATH']}")
        agent = {"name": "a", "coding_agent": "claude_code", "model": "opus", "writes": ["lib/"]}
        steps = [{"name": "build", "agent": "a", "output": "generic"}]
        repo.configure({"agents": [agent], "workflows": {"w": steps}})
        repo.sssf("run", "w", request, *flags)
        return [row for row in repo.sssf("log", "--json").lines[::-1] if row["kind"] == "tool"]

    return run


def test_each_change_stands_beside_its_prompt_call_and_program(repo, calls):
    rows = calls("echo one >> lib/tax.py", "ls", "find lib -name cart.py -delete", "sed -i '1i two' lib/tax.py")
    assert [row["wrote"] for row in rows] == [["lib/tax.py"], [], ["lib/cart.py"], ["lib/tax.py"]]
    assert [row["paths"] for row in rows] == [[], ["lib/tax.py"], [], ["lib/cart.py"]]
    [line] = [line for line in repo.sssf("log").out.splitlines() if "lib/cart.py" in line]
    assert "Bash: find lib" in line and line.endswith("[find]")
    [why] = repo.sssf("why", "lib/cart.py", "--json").lines
    assert (why["author"], why["prompt"]) == ("agent", "tidy the shop")
    assert (why["tool_call"], why["command"]) == (
        "Bash: find lib -name cart.py -delete",
        "find lib -name cart.py -delete",
    )
    [twice] = repo.sssf("why", "lib/tax.py", "--json").lines
    assert [(write["tool_call"][:10], write["lines"]) for write in twice["writes"]] == [
        ("Bash: echo", [[3, 3]]),
        ("Bash: sed ", [[1, 1]]),
    ]
    for told in (repo.sssf("show", "last").out, repo.sssf("why", "lib").out):
        assert all(words in told for words in ("tidy the shop", "Bash: echo one", "program:   find lib"))
    assert "find lib -name" in repo.sssf("show", "last", "--markdown").out


def test_a_call_that_undoes_its_own_work_is_named_and_a_rollback_is_no_call_s(repo, calls):
    rows = calls("echo x > lib/draft", "rm lib/draft", "echo pass > notes/todo.md", "true")
    assert [row["wrote"] for row in rows] == [["lib/draft"], ["lib/draft"], ["notes/todo.md"], []]
    assert repo.read("notes/todo.md") == "# To do\n"
    assert "(not the agent: notes/todo.md)" in repo.sssf("log").out


def test_one_call_is_taken_back_and_the_later_ones_and_my_edit_stay(repo, calls):
    rows = calls(
        "echo one >> lib/tax.py; mkdir -p lib/a/b lib/c; touch lib/a/b/new lib/c/new; rm lib/cart.py",
        "echo two >> lib/tax.py; touch lib/c/later",
    )
    repo.sh("sed -i '1i mine' lib/tax.py")
    before = repo.files()
    assert repo.sssf("restore", "last", "--call", rows[0]["id"], "--yes").status == 0
    assert repo.read("lib/tax.py") == "mine\nRATE = 1\ntwo\n" and repo.has("lib/cart.py") and not repo.has("lib/a")
    assert os.listdir(repo.root / "lib/c") == ["later"]
    repo.sssf("undo", "--yes")
    assert repo.files() == before


def test_a_call_that_a_later_one_overlaps_is_refused_whole(repo, calls):
    rows = calls("echo one >> lib/tax.py; touch lib/new", "sed -i s/one/two/ lib/tax.py", "ls")
    before = repo.files()
    refused = repo.sssf("restore", "last", "--call", rows[0]["id"], "--yes")
    assert refused.status and "lib/tax.py overlaps" in refused.err and repo.files() == before
    assert "no call that wrote" in repo.sssf("restore", "last", "--call", rows[2]["id"], "--yes").err
    for row in (rows[1], rows[0]):
        repo.sssf("restore", "last", "--call", row["id"], "--yes")
    assert repo.git("status", "--porcelain") == ""


def test_blame_names_each_line_s_call_though_the_work_was_stashed_in_between(repo, calls):
    calls("echo one >> lib/tax.py", "echo two >> lib/tax.py", "git stash -q", "git stash pop -q")
    lines = repo.sssf("blame", "lib/tax.py", "--json").lines
    assert [line.get("tool_call") for line in lines] == [
        None,
        *(f"Bash: echo {n} >> lib/tax.py" for n in ("one", "two")),
    ]
    assert (lines[1]["model"], lines[1]["prompt"]) == ("opus", "tidy the shop")


def test_a_secret_in_a_prompt_or_a_program_s_line_is_never_shown(repo, calls, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2hunter2hunter2")
    commands = (f"sh -c 'echo {n} >> lib/tax.py' $SHOP_TOKEN" for n in (1, 2))
    calls(*commands, request="use hunter2hunter2hunter2")
    asked = (["log"], ["show", "last"], ["why", "lib"], ["blame", "lib/tax.py"])
    told = [repo.sssf(*words, "--json").out for words in asked]
    assert all("sh -c" in each and "hunter2" not in each for each in told)
    assert "hunter2" not in json.dumps(repo.query("SELECT prompt, command, writes FROM changes"))


def test_my_edit_during_a_call_is_not_that_call_s(repo):
    run = repo.start("touch $READY; until [ -e $OUT/go ]; do sleep 0.05; done; echo agent >> lib/cart.py", "coder")
    repo.sh("sed -i '1i mine' lib/cart.py; echo mine >> lib/tax.py; touch ../go")
    run.communicate()
    rows = [row for row in repo.sssf("log", "--json").lines if row["wrote"]]
    assert [row["wrote"] for row in rows] == [["lib/cart.py"]]
    repo.sssf("restore", "last", "--call", rows[0]["id"], "--yes")
    assert repo.git("diff", "--numstat") == "1\t0\tlib/cart.py\n1\t0\tlib/tax.py\n"
    assert repo.read("lib/cart.py").startswith("mine\n")


@pytest.mark.parametrize(
    "edit", ["sed -i '1i mine N' lib/tax.py", "echo mine N >> lib/tax.py"], ids=["apart", "shared"]
)
def test_a_later_call_gets_no_blame_for_my_edits_to_a_file_of_the_agent_s(repo, calls, edit):
    turns = (f"until [ -e $OUT/its{n} ]; do sleep .02; done; {edit.replace('N', n)}; touch $OUT/mine{n}" for n in "12")
    waits = [f"touch $OUT/its{n} lib/new{n}; until [ -e $OUT/mine{n} ]; do sleep .02; done" for n in "12"]
    with subprocess.Popen(["timeout", "60", "bash", "-c", "; ".join(turns)], cwd=repo.root):
        rows = calls("echo its >> lib/tax.py", *waits)
    assert [row["wrote"] for row in rows] == [["lib/tax.py"], ["lib/new1"], ["lib/new2"]]
    [why] = repo.sssf("why", "lib/tax.py", "--json").lines
    assert why["tool_call"] == "Bash: echo its >> lib/tax.py" and "until" not in repo.sssf("why", "lib/tax.py").out
    lines = repo.sssf("blame", "lib/tax.py", "--json").lines
    assert [line["text"] for line in lines if line["author"] != "other"] == ["its"]
    mine = repo.read("lib/tax.py")
    assert repo.sssf("restore", "last", "--call", rows[2]["id"], "--yes").status == 0
    assert repo.read("lib/tax.py") == mine and "mine 2" in mine and not repo.has("lib/new2")


def test_a_call_is_not_taken_back_with_my_overlapping_edit_in_it(repo, calls):
    mine = "until [ -e $OUT/its ]; do sleep .02; done; sleep .05; echo mine >> lib/tax.py; touch $OUT/mine"
    both = "touch $OUT/its; until [ -e $OUT/mine ]; do sleep .02; done; echo two >> lib/tax.py"
    with subprocess.Popen(["timeout", "60", "bash", "-c", mine], cwd=repo.root):
        rows = calls("echo one >> lib/tax.py", both, "sed -i '1i three' lib/tax.py")
    assert repo.sssf("restore", "last", "--call", rows[2]["id"], "--yes").status == 0
    result = repo.sssf("restore", "last", "--call", rows[1]["id"], "--yes")
    # On a slow machine, a checkpoint may come between my edit and the call's.
    is_refused = "someone else's edit to lib/tax.py" in result.err
    assert repo.read("lib/tax.py") == "RATE = 1\none\nmine\n" + ("two\n" if is_refused else "")
    assert bool(result.status) == is_refused
    assert repo.sssf("restore", "last", "lib/tax.py", "--to", rows[1]["id"], "--yes").status == 0
    assert repo.read("lib/tax.py") == "RATE = 1\none\n"
