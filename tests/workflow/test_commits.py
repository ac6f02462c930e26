"""What is committed is what was tested, and a commit is whole or absent however its run ends."""

import json
import os
import shutil
import signal

import pytest

from support import scripted, wait_for

BUILD = {"name": "build", "agent": "builder"}
TEST = {"name": "test", "check": "test"}
GATE = {"name": "gate", "check": "gate"}
COMMIT = {"name": "commit", "commit": True}
WAITS_ONCE = "#!/bin/sh\n[ -e $OUT/held ] && exit\ntouch $OUT/held; sleep 100\n"


def configure(repo, script, *steps):
    checks = {"test": "! grep -rq broken lib/tax.py lib/cart.py", "gate": "test -e $OUT/open"}
    repo.configure({"agents": [{"name": "builder", **scripted(script)}], "checks": checks, "workflows": {"w": steps}})


def failed_run(repo, script, *steps):
    configure(repo, script, *steps)
    assert repo.sssf("run", "w", "x", "--id", "r").status == 1


def warnings(result):
    return "\n".join(text for phase in result.json["phases"] for text in phase["warnings"])


def test_a_fix_by_hand_is_committed_and_one_elsewhere_is_pointed_out(repo):
    failed_run(repo, "echo broken > lib/tax.py", BUILD, TEST, COMMIT)
    repo.sh("echo fixed > lib/tax.py; echo mine >> notes/todo.md")
    result = repo.sssf("resume", "r", "--json")
    assert result.phases == [("test", "success"), ("commit", "success")]
    assert "part of the run's work as it stands: lib/tax.py" in warnings(result)
    assert "stay out of the commit: notes/todo.md" in warnings(result)
    assert (repo.git("show", "HEAD:lib/tax.py"), repo.git("status", "--porcelain")) == ("fixed\n", " M notes/todo.md\n")


@pytest.mark.parametrize("path", ["lib/tax.py", "lib/new.py"])
def test_a_fix_by_hand_goes_on_top_of_what_the_user_committed_of_the_run_s_work(repo, path):
    failed_run(repo, f"echo broken > {path}; echo broken > lib/tax.py", BUILD, TEST, COMMIT)
    repo.sh(f"git add -A; git commit -qm wip; echo fixed | tee {path} > lib/tax.py")
    assert repo.sssf("resume", "r", "--json").phases == [("test", "success"), ("commit", "success")]
    assert (repo.git("show", f"HEAD~:{path}"), repo.git("show", f"HEAD:{path}")) == ("broken\n", "fixed\n")
    assert repo.git("status", "--porcelain") == ""


def test_a_change_of_mode_alone_is_not_taken_for_committed(repo):
    failed_run(repo, "chmod +x lib/tax.py", BUILD, GATE, COMMIT)
    repo.sh("echo more >> lib/tax.py; touch $OUT/open")
    assert repo.sssf("resume", "r").status == 0
    assert repo.git("ls-tree", "HEAD", "lib/tax.py").startswith("100755")
    assert repo.git("status", "--porcelain") == ""


def test_what_was_restored_is_not_committed(repo):
    failed_run(repo, "echo broken > lib/tax.py; touch lib/new", BUILD, TEST, COMMIT)
    assert repo.sssf("restore", "r", "lib/tax.py", "--yes").status == 0
    assert repo.sssf("resume", "r").status == 0
    assert (repo.git("show", "--name-only", "--format="), repo.git("status", "--porcelain")) == ("lib/new\n", "")


def test_an_edit_after_a_green_check_is_checked_again(repo):
    failed_run(repo, "echo fine > lib/tax.py", BUILD, TEST, GATE, COMMIT)
    head = repo.git("rev-parse", "HEAD")
    repo.sh("echo broken > lib/tax.py; touch $OUT/open")
    assert repo.sssf("resume", "r", "--json").phases == [("gate", "success"), ("recheck", "fail")]
    assert repo.sssf("resume", "r", "--json").phases == [("recheck", "fail")]
    assert repo.git("rev-parse", "HEAD") == head
    repo.write("lib/tax.py", "better\n")
    assert repo.sssf("resume", "r", "--json").phases == [("recheck", "success"), ("commit", "success")]
    assert repo.git("show", "HEAD:lib/tax.py") == "better\n"


def interrupted(repo, number):
    process = repo.spawn("run", "w", "x", "--id", "r")
    wait_for(lambda: repo.has("../held") or process.poll() is not None)
    process.send_signal(number)
    assert process.wait() in (128 + number, -number)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["ended", "killed"])
@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
def test_an_interrupted_commit_is_whole_or_absent(repo, hook, number):
    configure(repo, "echo new >> lib/tax.py; touch lib/new", BUILD, COMMIT)
    repo.write(f".git/hooks/{hook}", WAITS_ONCE)
    repo.sh(f"chmod +x .git/hooks/{hook}; echo mine >> notes/todo.md; git add notes; git tag start")
    interrupted(repo, number)
    whole = "M  notes/todo.md\n"
    if hook == "post-commit":
        assert repo.git("status", "--porcelain") == whole
    if number == signal.SIGKILL:
        repo.sssf("recover", "--yes")
    absent = " M lib/tax.py\nM  notes/todo.md\n?? lib/new\n"
    assert repo.git("status", "--porcelain") == (whole if hook == "post-commit" else absent)
    result = repo.sssf("resume", "r", "--json")
    assert result.phase["commit"] == repo.git("rev-list", "start..").strip()
    assert repo.git("status", "--porcelain") == whole


@pytest.fixture
def pre_commit(repo):
    """Installs the real tool, with one local hook."""
    if not shutil.which("pre-commit"):
        (pytest.fail if os.environ.get("SSSF_TEST_TOOLS") else pytest.skip)("`make tools` installs pre-commit")

    def install(script):
        repo.write("hook.sh", script)
        hook = {"id": "own", "name": "own", "entry": "sh hook.sh", "language": "system"}
        repo.write(".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]}))
        repo.commit()
        repo.sh("pre-commit install; echo unstaged >> exam/grade.py; echo staged >> notes/todo.md; git add notes")

    return install


@pytest.mark.parametrize(
    ("script", "number"),
    [
        (WAITS_ONCE, signal.SIGTERM),
        (WAITS_ONCE, signal.SIGKILL),
        ("kill -9 $PPID\n" + WAITS_ONCE, signal.SIGKILL),
    ],
    ids=["ended", "killed", "the tool killed too"],
)
def test_work_that_pre_commit_has_set_aside_comes_back(repo, pre_commit, script, number):
    configure(repo, "touch lib/new", BUILD, COMMIT)
    pre_commit(script)
    interrupted_or_failed = repo.spawn("run", "w", "x")
    wait_for(lambda: repo.has("../held") or interrupted_or_failed.poll() is not None)
    interrupted_or_failed.send_signal(number)
    interrupted_or_failed.wait()
    recovery = repo.sssf("recover", "--yes")
    assert repo.git("status", "--porcelain") == " M exam/grade.py\nM  notes/todo.md\n?? lib/new\n", recovery.err


def test_it_comes_back_though_the_run_is_killed_just_after_it_has_put_back_the_index(repo, pre_commit, tmp_path):
    configure(repo, "touch lib/new", BUILD, COMMIT)
    pre_commit("touch $OUT/hooked; kill -9 $PPID")
    kills = (
        '[ -e $OUT/settled ] && kill -9 $PPID; case "$*" in *--refresh) [ -e $OUT/hooked ] && touch $OUT/settled; esac'
    )
    repo.write("../bin/git", f'#!/bin/sh\n{kills}\nexec {shutil.which("git")} "$@"\n')
    repo.sh("chmod +x ../bin/git")
    run = repo.spawn("run", "w", "x", env={**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    assert run.wait() == -signal.SIGKILL and repo.sssf("recover", "--yes").status == 0
    assert repo.git("status", "--porcelain") == " M exam/grade.py\nM  notes/todo.md\n?? lib/new\n"


def test_what_pre_commit_mends_is_checked_and_committed_on_resume(repo, pre_commit):
    configure(repo, "echo untidy > lib/new", BUILD, TEST, COMMIT)
    pre_commit("sleep 0.5; echo tidy > lib/new")
    result = repo.sssf("run", "w", "x", "--id", "r", "--json")
    assert (result.status, result.breaches) == (1, {}) and "files were modified by this hook" in result.phase["error"]
    assert repo.sssf("resume", "r", "--json").phases == [("recheck", "success"), ("commit", "success")]
    assert repo.git("show", "HEAD:lib/new") == "tidy\n"
    assert repo.git("status", "--porcelain") == " M exam/grade.py\nM  notes/todo.md\n"
