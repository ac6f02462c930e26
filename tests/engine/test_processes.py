"""Stray processes, breach policies, signals and recovery."""

import json
import signal
import subprocess

import pytest

from support import is_running, wait_for

DETACHED = {
    "background": "sleep 300 &",
    "new session": "setsid sleep 300 &",
    "no environment, twice forked": "( env -i setsid sleep 300 & echo $! > $OUT/pid ) ; exit 0",
    "deaf": "setsid bash -c 'trap \"\" TERM; while :; do sleep 1; done' &",
    "keeper killed": "setsid sleep 300 & echo $! > $OUT/pid; kill -9 $PPID; exit",
}


@pytest.mark.parametrize("starts", DETACHED.values(), ids=DETACHED)
def test_every_descendant_is_gone(repo, starts):
    repo.exec(f"{starts}\necho $! > $OUT/pid; sleep 0.1")
    assert not is_running(repo.read("../pid"))


def test_a_write_made_while_dying_is_judged(repo):
    result = repo.exec("trap 'touch late; exit' TERM; while :; do sleep 0.05; done", "reader", "--timeout", "1")
    assert (result.status, result.outcomes) == (3, {"late": "removed"})
    assert "timed out after 1 s" in result.phase["error"]


@pytest.mark.parametrize("policy", ["stop", "pause"])
def test_stop_ends_the_agent_at_the_breach(repo, policy):
    result = repo.exec("echo x > exam/grade.py; sleep 100; touch lib/after", "coder", "--on-breach", policy)
    assert (result.status, result.outcomes) == (3, {"exam/grade.py": "restored"})


def test_a_temporary_file_does_not_stop_the_agent(repo):
    assert (
        repo.exec(
            "sed -i s/1/2/ lib/tax.py; touch t; sleep 0.05; rm t; sleep 1.2", "coder", "--on-breach", "stop"
        ).status
        == 0
    )


def test_revert_rolls_back_and_carries_on(repo):
    does = "echo x > exam/grade.py; until grep -q False exam/grade.py; do sleep 0.05; done; touch lib/after last"
    result = repo.exec(does, "coder", "--on-breach", "revert")
    assert (result.status, result.outcomes) == (
        0,
        {"exam/grade.py": "restored", "last": "removed", "lib/after": "kept"},
    )
    assert len(repo.sssf("breaches", "--json").lines[0]["paths"]) == 2


def test_a_grader_that_was_changed_and_put_back_is_a_warning(repo):
    result = repo.exec(
        "echo pass > exam/grade.py; sleep 1; git checkout -q exam; touch exam/t; sleep 1.5; rm exam/t", "coder"
    )
    assert (result.status, result.phase["warnings"]) == (
        0,
        ["exam/grade.py was changed and then put back during the phase"],
    )
    assert "put back" in repo.sssf("show", result.json["run_id"]).out
    assert repo.sssf("breaches", "--json").out == ""


WRECKS = "echo $$ > $OUT/pid; git checkout -q lib/tax.py; echo '[' > sssf.config.yaml; touch $READY; sleep 100"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_judges_and_closes(repo, number):
    repo.sh("echo mine >> lib/tax.py")
    before = repo.everything()
    supervisor = repo.start(WRECKS)
    supervisor.send_signal(number)
    report = json.loads(supervisor.communicate()[0])
    assert (supervisor.returncode, report["status"]) == (128 + number, "interrupted")
    assert repo.everything() == before and not is_running(repo.read("../pid"))
    assert repo.query("SELECT status FROM sessions WHERE ended_at NOT NULL") == [("interrupted",)]


def killed(repo, script=WRECKS):
    supervisor = repo.start(script)
    supervisor.kill()
    supervisor.communicate()
    return repo.query("SELECT adw_id FROM sessions")[-1][0]


def test_after_sigkill_nothing_runs_until_recovery(repo):
    repo.sh("echo mine >> lib/tax.py")
    before = repo.everything()
    run = killed(repo, "rm -rf .git; " + WRECKS.replace("git checkout -q", "rm"))
    wait_for(lambda: not is_running(repo.read("../pid")))
    refused = repo.exec("true")
    assert refused.status == 2 and run in refused.err and "sssf recover" in refused.err
    assert repo.sssf("runs", "--json").lines[0]["status"] == "interrupted"
    asked = repo.sssf("recover")
    assert asked.status == 2 and "lib/tax.py" in asked.err and not repo.has("lib/tax.py")
    recovered = repo.sssf("recover", "--yes", "--json", cwd="notes")
    assert (recovered.status, recovered.json["run_id"], recovered.outcomes["lib/tax.py"]) == (0, run, "restored")
    assert repo.everything() == before and repo.exec("true").status == 0


def test_recovery_ends_what_is_left_but_not_a_reused_id(repo):
    supervisor = repo.start("echo $PPID > $OUT/keeper; setsid sleep 100 & echo $! > $OUT/pid; touch $READY; wait")
    supervisor.send_signal(signal.SIGSTOP)
    repo.sh("kill -9 $(cat $OUT/keeper)")
    supervisor.kill()
    supervisor.communicate()
    assert is_running(repo.read("../pid"))
    with subprocess.Popen(["sh", "-c", "sleep 100; true"]) as stranger:
        reuse = "UPDATE documents SET body = json_set(body, '$.family[1]', ?, '$.family[2]', 1.5) WHERE kind = 'phase'"
        repo.query(reuse, stranger.pid, database=repo.state / "ledger.db")
        assert repo.sssf("recover", "--yes").status == 0
        assert not is_running(repo.read("../pid")) and stranger.poll() is None
        repo.sh(f"pkill -P {stranger.pid}")


def test_recovery_can_keep_the_tree(repo):
    killed(repo, "touch top $READY; sleep 100")
    assert repo.sssf("recover", "--keep", "--json").outcomes == {"top": "kept"}
    assert repo.has("top") and repo.exec("true").status == 0


def test_a_damaged_snapshot_changes_nothing(repo):
    killed(repo, "touch top $READY; sleep 100")
    repo.query("UPDATE folders SET record = x'00' || record", database=repo.state / "snapshots.db")
    before = repo.everything()
    result = repo.sssf("recover", "--yes")
    assert result.status == 2 and "damaged" in result.err and repo.everything() == before
    assert repo.sssf("recover", "--keep").status == 0 and repo.exec("touch other").outcomes == {"other": "removed"}


def test_watch_never_reverts_by_itself(repo):
    for number in (signal.SIGTERM, signal.SIGKILL):
        with repo.spawn("watch", "--agent", "reader", stderr=subprocess.PIPE) as watcher:
            assert b"watching" in watcher.stderr.readline()
            repo.write(f"top{number}", "x")
            assert b"BREACH" in watcher.stderr.readline()
            watcher.send_signal(number)
        assert repo.sssf("recover", "--yes").status == 0 and repo.has(f"top{number}")


def test_a_long_first_snapshot_shows_its_progress_and_can_be_cancelled(repo):
    repo.sh("truncate -s 200G huge")
    command = ["exec", "--", "touch", "started"]
    with repo.spawn(*command, stderr=subprocess.PIPE) as supervisor:
        assert b"of 204,800 MB of huge" in supervisor.stderr.readline()
        supervisor.send_signal(signal.SIGINT)
    repo.sh("rm huge")
    assert supervisor.returncode == 130 and not repo.has("started") and repo.exec("true").status == 0
