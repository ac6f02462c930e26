"""Checkpoints: taking them, listing them, comparing them and going back."""

import os
import signal
import subprocess

import pytest
import stand_in_cli
from phases import in_a_phase, in_a_run, shell, spec_of, write_for_the_agent

from sssf.core.api.checkpoints import Timeline
from sssf.core.engine.hooks.hooks import Hooks
from sssf.core.engine.live import thinning
from sssf.core.guard import rulings
from sssf.core.store.state.checkpoints import Moment
from support import SSSF, Repo, files_of, wait_for


def stepping(repo, *scripts):
    """A run with a tool checkpoint before each script. Returns the tree at each checkpoint that is of a tool."""
    trees = []

    def body(phase):
        write_for_the_agent(phase)
        for script in scripts:
            phase.checkpoint(Moment.TOOL, script)
            phase.attribute_to(script)
            trees.append(repo.files())
            repo.sh(script)
        phase.view.expect_writes()

    assert in_a_phase(repo, body, agent="anyone").status == "success"
    return trees


def test_a_file_or_the_whole_tree_goes_back_and_that_can_be_undone(repo):
    trees = stepping(repo, "echo 2 > lib/tax.py; mkdir new; echo n > new/file", "rm -r lib new", "echo last > last")
    repo.sh("echo later > notes/todo.md; git commit -qam later")
    now, head = repo.files(), repo.git("rev-parse", "HEAD")
    assert repo.sssf("restore", "r1", "lib/tax.py", "--to", "3", "--yes").status == 0
    assert repo.read("lib/tax.py") == "2\n" and not repo.has("lib/cart.py") and repo.has("last")
    repo.sssf("undo", "--yes")
    assert repo.files() == now
    for number, tree in enumerate(trees, 2):
        assert repo.sssf("restore", "r1", "--to", number, "--yes").status == 0
        assert repo.files() == tree | {"notes/todo.md": now["notes/todo.md"]}
    assert repo.git("rev-parse", "HEAD") == head


def test_what_a_call_wrote_is_held_once_it_has_ended_and_not_by_the_next_call(repo, monkeypatch):
    for wait in ("_STILL", "_RESTLESS"):
        monkeypatch.setattr(thinning, wait, 1000)
    is_held = f"{SSSF} log r1 --json | grep -q settled"
    stand_in_cli.install(repo, f"hook UserPromptSubmit; call 'echo 2 > lib/tax.py'; until {is_held}; do sleep .1; done")

    def body(phase):
        with Hooks(repo.root, "claude_code") as hooks:
            hooks.move_to(phase)
            shell(phase, f"SSSF_HOOK_FOLDER={hooks.folder} $OUT/bin/claude", total=20)

    assert in_a_phase(repo, body).status == "success"
    assert [row["kind"] for row in repo.sssf("log", "r1", "--json").lines if row["paths"]] == ["settled"]


def test_the_log_and_its_errors(repo):
    stepping(repo, "echo 2 > lib/tax.py", "echo x > 'app [id]'")
    rows = repo.sssf("log", "r1", "--json").lines
    assert [(row["id"], row["kind"], row["paths"]) for row in rows] == [
        ("4", "end", ["app [id]"]),
        ("3", "tool", ["lib/tax.py"]),
        ("2", "tool", []),
        ("1", "start", []),
    ]
    assert rows[2]["label"] == "echo 2 > lib/tax.py" and rows[2]["phase"] == "p"
    assert [row["id"] for row in repo.sssf("log", "r1", "--path", "lib/", "--json").lines] == ["3", "2"]
    assert [change.path for change in Timeline(repo.root, "r1").changes_in(2)] == ["lib/tax.py"]
    refused = repo.sssf("restore", "r1", "--to", "9", "--yes")
    assert refused.status == 2 and "it has 1 to 4" in refused.err
    assert "not in the tree" in repo.sssf("restore", "r1", "typo", "--to", "2", "--yes").err


def test_a_still_file_gets_a_checkpoint_and_the_same_tree_gets_no_second(repo):
    def settled():
        return [each.paths for each in Timeline(repo.root, "r1").checkpoints if each.moment is Moment.SETTLED]

    def body(phase):
        repo.write("lib/tax.py", "2\n")
        wait_for(lambda: shell(phase, "sleep 0.3") or settled())
        shell(phase, "echo 3 > lib/x; sleep 0.1; rm lib/x; touch lib/tax.py; sleep 1")

    in_a_phase(repo, body)
    assert settled()[0] == ["lib/tax.py"] and all("lib/tax.py" not in paths for paths in settled()[1:])


def test_the_timeline_runs_on_across_phases_and_processes(repo):
    def writes(script):
        return lambda run: run.phase(spec_of(run), lambda phase: shell(phase, script))

    in_a_run(repo, writes("echo 2 > lib/tax.py"))
    first = repo.files()
    repo.sh("echo mine > lib/tax.py; mkdir deep; echo mine > deep/file")
    in_a_run(repo, writes("rm lib/cart.py"))
    timeline = Timeline(repo.root, "r1")
    start = next(each for each in timeline.checkpoints[1:] if each.moment is Moment.START)
    assert start.paths == ["deep/file", "lib/tax.py"]
    repo.sssf("restore", "r1", "--to", start.number - 1, "--yes")
    assert repo.has("lib/cart.py") and repo.read("lib/tax.py") == repo.read("deep/file") == "mine\n"
    repo.sssf("restore", "r1", "lib/tax.py", "--to", start.number - 1, "--yes")
    assert repo.files()["lib/tax.py"] == first["lib/tax.py"] and repo.has("deep/file")
    repo.sssf("restore", "r1", "--to", start.number - 1, "--all", "--yes")
    assert repo.files() == first
    assert "--all needs --to" in repo.sssf("restore", "r1", "--all", "--yes").err


def test_a_killed_run_s_timeline_is_ended_by_its_recovery(repo):
    process = repo.start("echo 2 > lib/tax.py; echo x > top; touch $READY; sleep 100", "coder")
    process.send_signal(signal.SIGKILL)
    process.communicate()
    run = repo.sssf("recover", "--yes", "--json").json["run_id"]
    patch = repo.sssf("diff", run).out
    assert "+2" in patch and "top" not in patch


@pytest.mark.parametrize("options", [(), ("--object-format=sha256",)])
def test_git_applies_the_diff(tmp_path, options):
    repo = Repo.create(tmp_path / "repo", *options)
    repo.sh("echo mine >> lib/cart.py; echo TOKEN=old > .env; cp -a . ../copy")
    script = r"""
        printf 'no end' >> lib/cart.py; chmod +x lib/tax.py; rm -r notes; echo file > notes; ln -s lib link
        head -c 3000 /dev/urandom > "$(printf 'caf\351 "b".bin')"; printf 'a\r\nb\r\n' > dos; : > empty
        echo TOKEN=new > .env; echo noise > run.log
    """
    stepping(repo, script)
    done = subprocess.run([SSSF, "diff", "r1"], cwd=repo.root, capture_output=True)
    assert b"TOKEN" not in done.stdout and b".env is left out" in done.stderr
    subprocess.run(["git", "apply"], cwd=tmp_path / "copy", input=done.stdout, check=True)
    repo.sh("rm run.log; echo TOKEN=old > .env")
    assert files_of(tmp_path / "copy") == repo.files()

    last = str(len(Timeline(repo.root, "r1").checkpoints))
    back = subprocess.run([SSSF, "diff", "r1", "--from", last, "--to", "1"], cwd=repo.root, capture_output=True).stdout
    subprocess.run(["git", "apply"], cwd=repo.root, input=back, check=True)
    assert repo.git("status", "--porcelain") == " M lib/cart.py\n"


def test_a_file_that_is_rewritten_without_end_stays_within_the_limit(repo):
    repo.configure("retention: {max_size_mb: 4}\nagents: [{name: coder}]")

    def body(phase):
        write_for_the_agent(phase)
        for number in range(100):
            repo.write("busy", os.urandom(100_000))
            repo.write("calm", str(number // 25))
            phase.checkpoint(Moment.TOOL)

    in_a_phase(repo, body)
    timeline = Timeline(repo.root, "r1")
    assert len(timeline.versions("calm")) == 4 and len(timeline.versions("busy")) < 10
    assert "busy never stopped changing" in repo.sssf("restore", "r1", "--to", 90, "--yes").err
    last = repo.files()
    repo.sssf("undo", "--yes")
    assert (
        repo.files() != last
        and repo.sssf("restore", "r1", "--to", len(timeline.checkpoints), "--json").json["changes"] == []
    )


def test_going_back_keeps_the_edits_that_the_run_took_as_the_user_s(repo):
    def users(phase, script, *paths):
        repo.sh(script)
        phase.view.catch_up()
        rulings.adopt(phase.real, list(paths), "op")

    def body(phase):
        write_for_the_agent(phase)
        users(phase, "echo early > notes/todo.md", "notes/todo.md")
        phase.checkpoint(Moment.PROMPT)
        repo.sh("echo agent > notes/todo.md; echo agent > lib/new.py; mkdir ideas; echo agent > ideas/its")
        users(phase, "echo mine > ideas/own; sed -i 1s/.*/mine/ lib/cart.py", "ideas/own", "lib/cart.py")
        repo.sh("echo agent >> lib/cart.py")
        phase.view.expect_writes()

    before = repo.read("lib/cart.py")
    in_a_phase(repo, body, agent="anyone")
    result = repo.sssf("restore", "r1", "--to", 2, "--yes")
    assert result.status == 0
    for path in ("ideas/own", "lib/cart.py"):
        assert f"someone else's edit to {path} is kept" in result.err
    assert result.err.count("someone else's edit") == 2
    assert "already there" not in repo.sssf("restore", "r1", "--to", 2, "--yes").out
    assert repo.read("lib/cart.py") == before.replace("line 1\n", "mine\n")
    assert (repo.read("ideas/own"), repo.read("notes/todo.md")) == ("mine\n", "early\n")
    assert not repo.has("lib/new.py") and not repo.has("ideas/its")
    repo.sssf("restore", "r1", "lib/cart.py", "--to", 2, "--yes")
    assert repo.read("lib/cart.py") == before


def test_a_folder_that_goes_after_its_files_is_in_the_next_checkpoint(repo):
    trees = stepping(repo, "rm notes/todo.md", "rmdir notes", "mkdir notes; touch notes/other")
    repo.sssf("restore", "r1", "--to", 4, "--yes")
    assert repo.files() == trees[2] and not repo.has("notes")


def test_a_stash_that_the_agent_popped_comes_back_when_its_files_go_back(repo):
    repo.sh("echo 'RATE = 7' > lib/tax.py; git stash -q")
    stashes = repo.git("rev-list", "-g", "stash")
    assert repo.sssf("exec", "--headless", "--may-commit", "--", "git", "stash", "pop").status == 0
    repo.sh("git gc -q --prune=now")
    assert repo.sssf("restore", "last", "--to", "1", "--yes").status == 0
    assert (repo.read("lib/tax.py"), repo.git("rev-list", "-g", "stash")) == ("RATE = 1\n", stashes)
