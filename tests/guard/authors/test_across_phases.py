"""The user's lines stay theirs from one phase of a workflow to the next."""

import json
import subprocess

import pytest
from git_support import with_team
from phases import in_a_phase, write_for_the_agent
from turn_taking import BLOCK

from support import reply, scripted, wait_for


def phases(repo, scripts, mine="true", then=(), during=0, witness=True, **grants):
    """One phase for each script. The user runs `mine` as one of them ends. Returns whether each phase lost work."""
    scripts = list(scripts)
    scripts[during] += "; sleep 0.05; touch $OUT/ready; until [ -e $OUT/go ]; do sleep 0.02; done"
    agents = [
        {"name": f"a{n}", **grants, **scripted(f"{each}\n{reply(summary='done')}")} for n, each in enumerate(scripts)
    ]
    steps = [{"name": agent["name"], "agent": agent["name"]} for agent in agents]
    repo.configure({"defaults": {"witness": witness}, "agents": agents, "workflows": {"w": [*steps, *then]}})
    process = repo.spawn("run", "w", "work", "--json", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    wait_for(lambda: repo.has("../ready"))
    repo.sh(f"{mine}; sleep 0.05; touch $OUT/go")
    report = json.loads(process.communicate()[0])
    return [any(change["discarded_work"] for change in phase["changes"]) for phase in report["phases"]]


@pytest.mark.parametrize("line", [3, 35])
@pytest.mark.parametrize("wipes", ["cp ../copy lib/draft", "rm lib/draft"])
def test_what_was_typed_in_one_phase_and_wiped_in_the_next_comes_back(repo, line, wipes):
    repo.sh("seq -f 'draft %g' 40 > lib/draft")
    first = "sed -i '2a agent' lib/draft; cp lib/draft ../copy"
    assert phases(repo, [first, wipes], f"sed -i '{line}a {BLOCK}' lib/draft") == [False, True]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert {"draft 40", "in three parts"} <= set(repo.read("lib/draft").splitlines())


@pytest.mark.parametrize(("removes", "is_lost"), [("agent", False), ("e", True)])
def test_an_agent_may_remove_its_own_lines_from_a_file_that_the_user_has_edited(repo, removes, is_lost):
    scripts = ["seq -f 'agent %g' 12 > lib/new", f"sed -i /{removes}/d lib/new"]
    assert phases(repo, scripts, "echo typed here >> lib/new") == [False, is_lost]


def test_work_that_one_phase_put_aside_and_the_next_brought_back_is_not_committed(repo):
    repo.sh("echo mine >> lib/tax.py")
    scripts = ["cp lib/tax.py ../copy; git checkout -q lib", "cp ../copy lib/tax.py; echo agent > lib/new"]
    phases(repo, scripts, then=[{"name": "commit", "commit": True}])
    assert (repo.git("show", "--name-only", "--format="), repo.git("status", "-s")) == ("lib/new\n", " M lib/tax.py\n")


def test_nor_is_it_once_the_user_has_typed_on(repo):
    repo.sh(f"sed -i '2a {BLOCK}' lib/cart.py")
    scripts = ["cp lib/cart.py ../copy; git checkout -q lib", "cp ../copy lib/cart.py; sed -i '20a agent' lib/cart.py"]
    phases(repo, scripts, "echo mine >> lib/cart.py", then=[{"name": "commit", "commit": True}], during=1)
    assert [line for line in repo.git("show").splitlines() if line.startswith("+")] == ["+++ b/lib/cart.py", "+agent"]


def test_the_patch_is_empty_if_one_phase_undoes_another_around_the_user_s_lines(repo):
    phases(repo, ["sed -i '20a agent' lib/cart.py", "sed -i /agent/d lib/cart.py"], "sed -i '2a mine' lib/cart.py")
    assert repo.sssf("diff", "last").out == ""


@pytest.mark.parametrize(
    ("later", "marks"),
    [
        (["cp ../copy lib/tax.py"], 0),
        (["head -2 ../copy > lib/tax.py"], 1),
        (["cp ../copy lib/tax.py", "git checkout lib"], 1),
    ],
)
def test_work_that_a_later_phase_puts_back_is_lost_no_longer(repo, later, marks):
    repo.sh("seq -f 'mine %g' 5 >> lib/tax.py")
    phases(repo, ["cp lib/tax.py ../copy; git checkout -q lib", *later])
    assert repo.sssf("runs", "--json").json["lost"] == marks
    repo.sssf("restore", "last", "--lost", "--yes")
    assert repo.read("lib/tax.py") == repo.read("../copy")


@pytest.mark.parametrize(
    ("first", "path"), [("sed -i '1i agent' lib/draft", "lib/draft"), ("mv lib/draft lib/new", "lib/new")]
)
def test_a_restore_keeps_the_only_file_that_has_the_user_s_later_lines(repo, first, path):
    repo.sh("seq -f 'draft %g' 40 > lib/draft")
    phases(repo, [first, f"mv {path} lib/last; echo agent >> lib/last"], f"sed -i '1i typed' {path}")
    assert "lib/last is left as it is" in repo.sssf("restore", "last", "--yes").err
    assert {"typed", "draft 40"} <= set(repo.read("lib/last").splitlines())


COMMIT = [{"name": "commit", "commit": True}]
STASHES = f"sed -i '2a {BLOCK}' lib/cart.py; echo mine > lib/draft; rm lib/tax.py; git stash -qu -- lib"
MY_WORK = " M lib/cart.py\n D lib/tax.py\n?? lib/draft\n"


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize("then", ["true", "git gc -q --prune=now"])
def test_the_user_s_stash_is_not_committed_for_being_popped(repo, is_shared, is_early, then):
    repo.sh(f"{'git worktree add -q ../side' if is_shared else 'true'}; {STASHES if is_early else 'true'}")
    scripts = ["true", f"git stash pop -q; echo its >> lib/cart.py; {then}"]
    phases(repo, scripts, "true" if is_early else STASHES, COMMIT, may_commit=True)
    assert (repo.git("show", "--numstat", "--format="), repo.git("status", "-s")) == ("1\t0\tlib/cart.py\n", MY_WORK)


@pytest.mark.parametrize("how", ["stash pop -q", "stash apply -q", "-C . stash apply -q --index stash@{0}"])
@pytest.mark.parametrize(("then", "witness"), [("true", True), ("git gc -q --prune=now", True), ("true", False)])
def test_the_user_s_stash_is_in_neither_the_commit_nor_the_patch(repo, how, then, witness):
    repo.sh(STASHES)
    phases(repo, [f"git {how}; echo its >> lib/cart.py; {then}"], then=COMMIT, witness=witness, may_commit=True)
    assert (repo.git("show", "--numstat", "--format="), repo.git("status", "-s")) == ("1\t0\tlib/cart.py\n", MY_WORK)
    patch = repo.sssf("diff", "last").out.splitlines()
    assert [line for line in patch if line[0] in "+-"] == ["--- a/lib/cart.py", "+++ b/lib/cart.py", "+its"]


@pytest.mark.parametrize("how", ["checkout -q stash --", "restore --source=stash@{0}"])
def test_nor_is_one_file_of_it(repo, how):
    repo.sh(STASHES)
    phases(repo, [f"git {how} lib/cart.py; echo its > lib/new"], then=COMMIT, may_commit=True)
    assert repo.git("show", "--name-only", "--format=") == "lib/new\n" and "in three parts" in repo.read("lib/cart.py")


def test_a_line_that_the_agent_wrote_is_its_own_though_a_stash_has_it_too(repo):
    repo.sh("echo 'import os' >> lib/cart.py; git stash -q -- lib")
    phases(repo, ["git stash list; echo 'import os' >> lib/cart.py"], then=COMMIT, may_commit=True)
    assert "+import os" in repo.git("show") and "+import os" in repo.sssf("diff", "last").out


@pytest.mark.parametrize(
    ("call", "is_its_own"),
    [
        ("git stash apply", False),
        ("git checkout stash lib", False),
        ("echo 'import os' >> lib/cart.py", True),
        ("git checkout -b stash-fix; echo 'import os' >> lib/cart.py", True),
    ],
)
def test_without_the_witness_the_tool_call_says_whose_it_is(repo, call, is_its_own):
    repo.sh("echo 'import os' >> lib/cart.py; git stash -q -- lib")

    def body(phase):
        write_for_the_agent(phase)
        phase.attribute_to(f"Bash: {call}")
        repo.sh(call)

    in_a_phase(repo, body)
    assert ("+import os" in repo.sssf("diff", "last").out) == is_its_own


def test_nor_is_work_that_was_stashed_after_a_pull_and_popped_a_phase_later(repo):
    with_team(repo).sh("echo mine >> lib/cart.py")
    scripts = ["git pull -q --rebase --autostash; git stash -q -- lib", "git stash pop -q; echo its > lib/new"]
    repo.git("update-index", "--assume-unchanged", "sssf.config.yaml")
    phases(repo, scripts, then=COMMIT, may_commit=True)
    assert (repo.git("show", "--name-only", "--format="), repo.git("status", "-s")) == ("lib/new\n", " M lib/cart.py\n")


def test_the_agent_s_own_stash_is_committed(repo):
    phases(repo, [STASHES, "git stash pop -q"], then=COMMIT, may_commit=True)
    assert repo.git("status", "-s") == "" and repo.has("lib/draft")


def test_a_popped_stash_that_the_user_has_committed_stays_so(repo):
    repo.sh(STASHES)
    scripts = ["git stash pop -q", "echo its >> lib/cart.py"]
    phases(repo, scripts, "git add -A; git commit -qm mine", COMMIT, may_commit=True)
    assert (repo.git("show", "--numstat", "--format="), repo.git("status", "-s")) == ("1\t0\tlib/cart.py\n", "")


TYPES = "echo 'TOTAL = price * amount' >> lib/cart.py"


@pytest.mark.parametrize(
    ("first", "mine", "wipes"),
    [
        ("git pull -q --rebase", TYPES, "git checkout -q lib"),
        ("true", f"git switch -q topic; {TYPES}", "git checkout -q lib"),
        ("true", f"git switch -q topic; {TYPES}", "git checkout -q main -- lib"),
        ("true", f"git pull -q --rebase; {TYPES}", "git checkout -q topic -- lib"),
    ],
)
def test_a_small_loss_is_marked_though_head_moved_in_an_earlier_phase(repo, first, mine, wipes):
    with_team(repo).git("update-index", "--assume-unchanged", "sssf.config.yaml")
    assert phases(repo, [first, wipes], mine, may_commit=True) == [False, True]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0 and "TOTAL" in repo.read("lib/cart.py")


@pytest.mark.parametrize("wipes", ["git checkout -q lib", "git checkout -q topic -- lib"])
def test_a_small_loss_is_marked_though_an_earlier_phase_carried_the_work_over_a_pull(repo, wipes):
    with_team(repo).sh(f"git update-index --assume-unchanged sssf.config.yaml; {TYPES}")
    scripts = ["git stash -q -- lib; git pull -q --rebase; git stash pop -q", wipes]
    assert phases(repo, scripts, may_commit=True) == [False, True]
