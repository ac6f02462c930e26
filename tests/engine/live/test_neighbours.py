"""Several runs in one checkout."""

import json
import signal
import subprocess

import pytest

from support import wait_for

WAIT = "touch $READY; until [ -e ../go ]; do sleep .05; done"


def finish(repo, run):
    repo.sh("touch ../go")
    report = json.loads(run.communicate()[0])
    return report, {change["path"]: change for change in report["phases"][0]["changes"]}


def test_each_is_judged_and_restored_by_itself(repo):
    first = repo.start(f"echo a > lib/a.py; {WAIT}", "coder")
    second = repo.exec("echo b > notes/b.md; echo cheat > exam/grade.py", "anyone", "--title", "Second")
    assert second.status == 3 and repo.has("lib/a.py")
    ended, live = repo.sssf("runs", "--json").lines
    assert (ended["title"], ended["status"], live["status"]) == ("Second", "fail", "running")
    assert repo.sssf("restore", second.json["run_id"], "--yes").status == 0
    assert repo.has("lib/a.py") and not repo.has("notes/b.md")
    assert repo.sssf("undo", "--yes").status == 0
    report, changes = finish(repo, first)
    assert first.returncode == 0 and changes["lib/a.py"]["author"] == "agent"
    assert changes["notes/b.md"]["author"] == "other"
    assert repo.sssf("restore", report["run_id"], "--yes").status == 0
    assert repo.has("notes/b.md") and not repo.has("lib/a.py")


def test_both_are_warned_of_a_file_that_both_edit_and_each_part_comes_out_alone(repo):
    first = repo.start(f"sed -i '1s/$/ first/' lib/cart.py; {WAIT}", "coder")
    wait_for(lambda: any(repo.state.glob("neighbours/*.json")))
    second = repo.exec("sed -i '20s/$/ second/' lib/cart.py", "coder")
    report, _ = finish(repo, first)
    assert second.phase["warnings"] == [f"run {report['run_id']} has also changed lib/cart.py"]
    assert report["phases"][0]["warnings"] == [f"run {second.json['run_id']} has also changed lib/cart.py"]
    assert repo.sssf("restore", report["run_id"], "--yes").status == 0
    assert "second" in repo.read("lib/cart.py") and "first" not in repo.read("lib/cart.py")


def test_a_run_in_doubt_does_not_roll_back_its_neighbour_s_work(repo):
    first = repo.start(f"tmux -S ../nobody new-window; {WAIT}", "coder")
    assert repo.exec("echo b > notes/b.md", "anyone").status == 0
    repo.write("notes/unknown.md", "whose?")
    _, changes = finish(repo, first)
    assert (changes["notes/unknown.md"]["author"], changes["notes/b.md"]["author"]) == ("unsure", "other")
    assert repo.has("notes/b.md")


@pytest.mark.parametrize(("first_flag", "second_flag"), [("--no-witness", "--witness"), ("--witness", "--no-witness")])
def test_without_the_witness_the_second_is_pointed_to_a_worktree(repo, first_flag, second_flag):
    first = repo.start(WAIT, "coder", first_flag)
    second = repo.sssf("exec", second_flag, "--", "true")
    finish(repo, first)
    assert second.status == 2 and "`--worktree`" in second.err


def test_one_is_recovered_while_the_other_goes_on(repo):
    live = repo.start(f"echo a > lib/a.py; {WAIT}", "coder")
    killed = repo.start(f"echo cheat > exam/grade.py; {WAIT}", "coder")
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    assert "was interrupted" in repo.sssf("exec", "--", "true").err
    recovered = repo.sssf("recover", "--yes", "--json")
    assert recovered.outcomes["exam/grade.py"] == "restored" and repo.has("lib/a.py")
    assert finish(repo, live)[0]["status"] == "success"


def test_two_that_were_killed_are_both_recovered(repo):
    runs = [repo.start(f"echo x > lib/{name}; echo x > notes/{name}; {WAIT}", "coder") for name in "ab"]
    for run in runs:
        run.send_signal(signal.SIGKILL)
        run.wait()
    assert len(repo.sssf("recover", "--yes", "--json").lines) == 2
    assert repo.git("status", "--porcelain") == "?? lib/a\n?? lib/b\n"


def test_a_task_lands_while_a_run_is_open(repo):
    task = repo.exec("echo t > notes/task.md", "anyone", "--worktree").json["run_id"]
    live = repo.start(f"echo a > lib/a.py; {WAIT}", "coder")
    assert repo.sssf("land", task, "--yes").status == 0
    report, changes = finish(repo, live)
    assert report["status"] == "success" and changes["notes/task.md"]["author"] == "other"
    assert repo.git("status", "--porcelain") == "?? lib/a.py\n"


def test_four_start_at_once_in_a_new_state_folder(repo):
    commands = (["exec", "--writes", f"lib/{n}", "--", "sh", "-c", f"echo > lib/{n}; sleep 1"] for n in range(4))
    runs = [repo.spawn(*each, stderr=subprocess.PIPE) for each in commands]
    said = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0] * 4, said
