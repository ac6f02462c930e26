"""Work that the agent moved or edited, and that the user then removes, is not lost."""

import re
import signal

import pytest
from driving import HOLD, go
from live import executing, until
from turn_taking import WAITS, by_turns, meanwhile

UNTIL_DONE = "until [ -e $OUT/done ]; do sleep 0.02; done"
REWRITES = "seq -f 'afresh%g' 9 >"


def losses_after(repo, first, mine, then="true"):
    """The user acts once the agent's first changes are on the list, and so is a file that it wrote after them."""
    repo.sh("echo 'data*/' >> .git/info/exclude; mkdir data; seq -f 'row%g' 30 > data/a; seq -f 'mine%g' 30 > lib/a")
    script = f"{first}; sleep 0.1; touch lib/seen; {HOLD}; {then}"
    with executing(repo, script, "anyone") as run:
        until(run, lambda state: any(change.path == "lib/seen" for change in state.changes))
        repo.sh(mine)
        go(repo)
        until(run, lambda state: state.due or state.is_over)
        return [change.path for change in run.state.changes if change.lost]


@pytest.mark.parametrize(
    ("first", "mine"),
    [
        ("mv lib/a lib/b", "rm lib/b"),
        ("mv lib/a lib/b; echo more >> lib/b", f"{REWRITES} lib/b"),
        ("echo more >> lib/a", f"{REWRITES} lib/a"),
        ("mv data/a data/b", "rm data/b"),
        ("mv data data2", "rm data2/a"),
    ],
)
def test_what_the_user_removes_afterwards_is_no_loss(repo, first, mine):
    assert losses_after(repo, first, mine) == []


@pytest.mark.parametrize(
    ("first", "mine", "then"),
    [
        ("mv lib/a lib/b", "echo more >> lib/b", "rm lib/b"),
        ("mv lib/a lib/b", "mv lib/b lib/c; sleep 0.3", "rm lib/c"),
        ("mv lib/a lib/b; echo more >> lib/b", "mv lib/b lib/c; sleep 0.3", "rm lib/c"),
        ("git stash -qu -- lib/a", "echo anew > lib/a; sleep 0.3", "git stash drop -q"),
    ],
)
def test_what_the_agent_removes_after_that_still_is(repo, first, mine, then):
    assert "lib/a" in losses_after(repo, first, mine, then)


def test_the_mark_of_an_old_loss_goes_by_itself_once_the_work_turns_up(repo):
    repo.sh("seq -f 'mine%g' 30 > lib/a")
    script = f"rm lib/a; sleep 0.2; touch lib/b; sleep 1.2; {HOLD}; seq -f 'mine%g' 30 > lib/c; sleep 60"
    with executing(repo, script, "anyone") as run:
        until(run, lambda state: state.tally.losses)
        go(repo)
        until(run, lambda state: not state.tally.losses)
        assert not run.state.due


@pytest.mark.parametrize(("then", "paths"), [("true", []), ("rm lib/c", ["lib/a"])])
def test_a_rename_counts_though_no_look_saw_it(repo, then, paths):
    """The run is paused meanwhile, and its witness is not."""
    repo.sh("seq -f 'mine%g' 30 > lib/a")
    process = repo.start(f"{WAITS}; mv lib/a lib/b; sleep 0.1; touch $OUT/moved; {UNTIL_DONE}; {then}", "anyone")
    process.send_signal(signal.SIGSTOP)
    repo.sh("touch $OUT/go; until [ -e $OUT/moved ]; do sleep 0.02; done")
    repo.sh("mv lib/b lib/c" if paths else "rm lib/b")
    process.send_signal(signal.SIGCONT)
    changes = meanwhile(repo, process, "touch $OUT/done")["phases"][0]["changes"]
    assert [each["path"] for each in changes if each["discarded_work"]][:1] == paths


@pytest.mark.parametrize(
    ("first", "mine", "then"),
    [
        ("mv lib/a lib/b", "cp lib/b lib/c; rm lib/b", "rm lib/c"),
        ("cp lib/a lib/b; sleep 0.6", "rm lib/b", "rm lib/a"),
        ("echo more >> lib/a", "echo mine >> lib/a", "echo less > lib/a"),
        ("echo more >> lib/a", f"{REWRITES} lib/a", "rm lib/a"),
        ("echo more >> data/a", f"{REWRITES} data/a", "rm data/a"),
    ],
)
def test_work_that_the_agent_once_left_whole_is_lost_if_it_destroys_it_later(repo, first, mine, then):
    assert losses_after(repo, first, f"{mine}; sleep 0.3", then)


@pytest.mark.parametrize(
    ("first", "mine", "then"),
    [
        ("echo more >> lib/a", f"{REWRITES} lib/a", "echo again >> lib/a"),
        ("mv lib/a lib/b", "rm lib/b", "echo anew > lib/b"),
        ("mv lib/a lib/b; echo more >> lib/b", "git clean -qf lib", "rm -f lib/b"),
        ("mv data/a data/b", f"{REWRITES} data/b", "echo again >> data/b"),
    ],
)
def test_the_agent_may_write_on_where_the_user_has_removed_their_work(repo, first, mine, then):
    assert losses_after(repo, first, mine, then) == []


@pytest.mark.parametrize("mine", ["git checkout -q lib", "git stash -q"])
def test_after_the_user_puts_a_file_back_to_head_only_the_agent_s_later_lines_are_its_own(repo, mine):
    repo.sh("seq -f 'mine%g' 5 >> lib/tax.py")
    _, rows = by_turns(repo, ["echo more >> lib/tax.py", mine, "echo again >> lib/tax.py"], "anyone")
    assert not rows["lib/tax.py"]["discarded_work"]
    assert re.findall(r"(?m)^[-+]\w+$", repo.sssf("diff", "last").out) == ["+again"]


def test_that_does_not_hide_what_the_agent_had_wiped(repo):
    repo.sh("seq -f 'mine%g' 5 >> lib/tax.py")
    _, rows = by_turns(repo, ["echo less > lib/tax.py", "git checkout -q lib", "true"], "anyone")
    assert rows["lib/tax.py"]["discarded_work"]


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(
    ("first", "mine", "lost"),
    [
        ("echo more >> lib/a", f"{REWRITES} lib/a", 0),
        ("cp lib/a lib/b; rm lib/a", "rm lib/b", 0),
        ("mv lib/a lib/b; echo more >> lib/b", "git clean -qf lib", 0),
        ("echo less > lib/a", "echo mine >> lib/a", 1),
        ("head -3 lib/a > lib/b; rm lib/a", "rm lib/b", 1),
    ],
)
def test_an_edit_counts_as_the_agent_left_it_though_no_look_saw_it(repo, first, mine, lost, is_killed):
    repo.sh("seq -f 'mine%g' 30 > lib/a")
    process = repo.start(f"{WAITS}; {first}; sleep 0.1; touch $OUT/wrote; {UNTIL_DONE}", "anyone")
    process.send_signal(signal.SIGSTOP)
    repo.sh("touch $OUT/go; until [ -e $OUT/wrote ]; do sleep 0.02; done")
    repo.sh(mine)
    process.send_signal(signal.SIGKILL if is_killed else signal.SIGCONT)
    repo.sh("touch $OUT/done")
    process.communicate()
    if is_killed:
        repo.sssf("recover")
    assert repo.sssf("runs", "--json").json["lost"] == lost


@pytest.mark.parametrize("mine", ["rm ~/plan.md", f"{REWRITES} ~/plan.md"])
@pytest.mark.parametrize(("then", "is_lost"), [("true", False), ("echo its > ~/plan.md", True)])
def test_a_file_at_home_that_the_agent_saved_as_it_was_is_the_user_s_to_replace(repo, mine, then, is_lost):
    repo.sh("seq -f 'mine%g' 30 > ~/plan.md")
    assert bool(losses_after(repo, "sed -i s/absent/x/ ~/plan.md", mine, then)) == is_lost


@pytest.mark.parametrize("is_the_agent_s", [False, True])
@pytest.mark.parametrize(
    ("first", "destroys"),
    [
        ("mv lib/a ~/b", "rm ~/b"),
        ("mv lib/a ~/b; exec 3>> ~/b; echo more >&3; exec 3>&-", f"{REWRITES} ~/b"),
        ("cp data/a ~/b; rm data/a", f"{REWRITES} ~/c; mv ~/c ~/b"),
        ("mv data ~/d", "rm -r ~/d"),
        ("mv lib ~/d; mkdir lib", "mv ~/d ~/e; rm ~/e/a"),
        ("mv ~/plan.md data/b; echo more >> data/b", "rm data/b"),
        ("echo more >> ~/plan.md; mv ~/plan.md ~/b", "rm ~/b"),
        ("cp ~/plan.md lib/b; rm ~/plan.md", f"{REWRITES} lib/b"),
    ],
)
def test_work_that_left_or_entered_the_tree_is_lost_only_if_the_agent_destroys_it(
    repo, first, destroys, is_the_agent_s
):
    repo.sh("seq -f 'plan%g' 30 > ~/plan.md")
    mine, then = ("true", destroys) if is_the_agent_s else (destroys, "true")
    assert bool(losses_after(repo, first, mine, then)) == is_the_agent_s


def test_a_copy_outside_that_the_agent_removes_while_it_has_it_open_is_lost(repo):
    assert losses_after(repo, "exec 3> ~/b; cat lib/a >&3; rm lib/a", "true", "rm ~/b") == ["lib/a"]
