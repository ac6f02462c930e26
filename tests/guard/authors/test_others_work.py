"""Others' work is never committed, landed or put in a run's patch."""

import signal

import pytest
from turn_taking import WAITS, meanwhile

from sssf.core.store.tree.git.objects import object_files
from support import Repo, reply, scripted, wait_for


def test_the_patch_and_the_page_have_only_the_agent_s_lines(repo):
    process = repo.start(f"sed -i 's/^line 2$/agent/' lib/cart.py; sleep 0.05; {WAITS}", "coder")
    meanwhile(repo, process, "sed -i 's/^line 29$/mine/' lib/cart.py; echo mine > lib/mine.py")
    for text in (repo.sssf("diff", "last").out, repo.sssf("show", "last", "--markdown").out):
        assert "+agent" in text and "+mine" not in text
    assert repo.sssf("diff", "last", "--all").out.count("+mine") == 2


def test_a_commit_between_a_failure_and_its_resume_stays(repo):
    builds = f"echo agent > lib/new.py; [ -e $OUT/go ] || exit 1\n{reply(summary='built')}"
    steps = [{"name": "build", "agent": "builder"}, {"name": "commit", "commit": True}]
    repo.configure({"agents": [{"name": "builder", "writes": ["lib/"], **scripted(builds)}], "workflows": {"w": steps}})
    failed = repo.sssf("run", "w", "add it", "--json")
    assert failed.status == 1
    repo.sh("echo mine >> notes/todo.md; git commit -qm mine notes; echo draft > notes/draft; touch $OUT/go")
    assert repo.sssf("resume", failed.json["run_id"], "--json").status == 0
    assert repo.git("show", "--name-only", "--format=", "HEAD") == "lib/new.py\n"
    assert (repo.git("log", "-1", "--format=%s", "HEAD~"), repo.git("status", "-s")) == ("mine\n", "?? notes/draft\n")


def test_going_to_a_checkpoint_leaves_the_folders_that_the_user_made_or_removed(repo):
    repo.sh("mkdir removed")
    repo.exec("mkdir lib/its; echo x > lib/its/a", "coder")
    repo.sh("mkdir made; rmdir removed")
    assert repo.sssf("restore", "last", "--to", "1", "--yes").status == 0
    assert [path for path in ("lib/its", "made", "removed") if repo.has(path)] == ["made"]


@pytest.mark.parametrize("agents", ["true", "echo x > lib/its"])
def test_going_to_a_checkpoint_leaves_the_files_that_the_user_made_after_the_run(repo, agents):
    repo.exec(agents, "coder")
    repo.sh("echo mine > lib/mine; mkdir made; echo mine > made/mine; ln -s lib link")
    expected = {path: file for path, file in repo.files().items() if path != "lib/its"}
    assert (repo.sssf("restore", "last", "--to", "1", "--yes").status, repo.files()) == (0, expected)


@pytest.mark.parametrize("how", [(), ("--to", "1")])
def test_a_restore_takes_the_agent_s_lines_from_a_file_that_the_user_has_edited_since(repo, how):
    before = repo.read("lib/cart.py")
    repo.exec("sed -i 's/^line 2$/agent/' lib/cart.py; mkdir its", "anyone")
    repo.sh("sed -i 's/^line 29$/mine/' lib/cart.py; rm -r notes its; echo mine | tee notes its")
    assert repo.sssf("restore", "last", *how, "--yes").status == 0
    assert (repo.read("lib/cart.py"), repo.sh("cat notes its")) == (before.replace("line 29", "mine"), "mine\nmine\n")


@pytest.mark.parametrize("how", [("lib",), (".",), ("lib", "--to", "1"), (".", "--to", "1")])
def test_naming_a_folder_takes_back_only_the_agent_s_work_in_it(repo, how):
    repo.sh("mkdir lib/removed")
    repo.exec("echo x > lib/its", "coder")
    repo.sh("echo mine >> lib/tax.py; rm lib/cart.py; rmdir lib/removed; mkdir lib/made")
    expected = {path: file for path, file in repo.files().items() if path != "lib/its"}
    assert (repo.sssf("restore", "last", *how, "--yes").status, repo.files()) == (0, expected)


@pytest.mark.parametrize("folder", ["node_modules", ".cache", "lib/node_modules"])
def test_the_user_s_file_stays_among_the_agent_s_in_a_tool_s_folder_that_git_does_not_ignore(repo, folder):
    repo.sh("echo node_modules > notes/.gitignore")
    process = repo.start(f"mkdir {folder}; echo 1 > {folder}/its; sleep 0.05; {WAITS}; echo 2 > {folder}/later")
    meanwhile(repo, process, f"echo mine > {folder}/mine")
    assert (process.returncode, repo.sh(f"ls {folder}")) == (3, "mine\n")


@pytest.mark.parametrize(
    ("its", "options", "rows"),
    [
        ("true", [], []),
        ("echo 2 > node_modules/p/b.js", [], ["node_modules"]),
        ("true", ["--no-witness"], ["node_modules"]),
    ],
    ids=["only yours", "the agent's too", "unknown"],
)
def test_ignored_packages_have_a_row_only_if_the_agent_may_have_written_there(repo, its, options, rows):
    repo.sh("echo node_modules/ >> .git/info/exclude; mkdir -p node_modules/p; echo 1 > node_modules/p/a.js")
    process = repo.start(f"{its}; sleep 0.05; {WAITS}", "coder", *options)
    out = meanwhile(repo, process, "echo mine > node_modules/p/a.js")
    assert [change["path"] for change in out["phases"][0]["changes"]] == rows


def test_packages_that_git_does_not_ignore_are_rolled_back_as_the_agent_s(repo):
    before = repo.everything()
    result = repo.exec("mkdir -p node_modules/p/lib; echo 1 | tee node_modules/p/a.js node_modules/p/lib/b.js")
    assert (result.status, set(result.outcomes.values())) == (3, {"removed"})
    assert repo.everything() == before


COMMITS = "echo mine >> lib/tax.py; echo mine > lib/m; git rm -q notes/todo.md; git add lib; git commit -qm mine"
STAGES = "echo mine >> lib/tax.py; git add lib; echo more >> lib/tax.py"
STASHES = "echo mine >> lib/tax.py; git stash -q"
TAKEN_BACK = [
    (COMMITS, "git reset -q --hard HEAD~"),
    (COMMITS, "git reset -q HEAD~"),
    (COMMITS, "git checkout -q HEAD~"),
    (COMMITS, "git revert --no-edit HEAD"),
    (STAGES, "git reset -q --hard"),
    (STAGES, "git stash -q"),
    ("git tag mine", "git tag -d mine"),
    (f"git switch -qc mine; {COMMITS}; git switch -q main", "git branch -qD mine"),
    (STASHES, "git stash clear"),
    (STASHES, "rm -r .git/logs"),
    (f"{STASHES}; git pack-refs --all", "rm .git/packed-refs"),
    (f"{STASHES}; {STASHES}", "git stash drop -q"),
    ("git config my.key 1; echo true > .git/hooks/pre-push", "git config --remove-section my; rm .git/hooks/pre-push"),
]


@pytest.mark.parametrize(("mine", "agents"), TAKEN_BACK)
def test_what_the_user_did_during_the_phase_comes_back_though_the_agent_left_all_as_it_began(repo, mine, agents):
    process = repo.start(f"{WAITS}; {agents}")
    repo.sh(mine)
    before = repo.everything(), repo.sh("ls .git/hooks")
    meanwhile(repo, process, "true")
    assert (process.returncode, repo.everything(), repo.sh("ls .git/hooks")) == (3, *before)


@pytest.mark.parametrize("agents", ["git stash pop -q", "echo x > lib/cart.py; git stash -q; git stash drop -q"])
def test_ordinary_use_of_the_stash_beside_the_user_s_raises_no_alarm(repo, agents):
    process = repo.start(f"{WAITS}; {agents}", "author")
    assert meanwhile(repo, process, STASHES)["status"] == "success"
    assert "mine" in repo.sh("git diff; git stash list -p")


ANEW = "git init -q; git add -A; git commit -qm x"
PRUNES = "git reset -q --hard HEAD~; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now"


def once_held(repo, script):
    """Returns the repository as the user's script leaves it, once the run has had a look at that."""
    repo.sh(script)
    wait_for(lambda: object_files(repo.root / ".git") <= object_files(repo.state / "store/pool-sha1"))
    return repo.everything()


@pytest.mark.parametrize(
    "agents",
    [
        *(f"rm -rf .git/{part}" for part in ("", "objects", "refs", "*")),
        *(PRUNES, f"rm -rf .git; {ANEW}", f"rm -rf .git; sleep 0.5; {ANEW}"),
    ],
)
def test_history_that_the_user_made_during_the_phase_comes_back(repo, agents):
    process = repo.start(f"{WAITS}; {agents}")
    before = once_held(repo, f"git switch -qc mine; {COMMITS}; {STASHES}; {STAGES}")
    meanwhile(repo, process, "true")
    assert (process.returncode, repo.everything()) == (3, before)


@pytest.mark.parametrize("mine", [[COMMITS], [COMMITS, "git gc -q"], [f"git switch -q main; {COMMITS}"]])
def test_a_repository_that_both_committed_in_comes_back_as_it_was_removed(repo, mine):
    agents = "git switch -qc its; echo a > lib/a; git add lib; git commit -qm agent"
    process = repo.start(f"{agents}; sleep 0.05; {WAITS}; rm -rf .git", "author")
    before = [once_held(repo, step) for step in mine][-1]
    meanwhile(repo, process, "true")
    assert (process.returncode, repo.everything()) == (3, before)


def test_a_recovery_brings_back_the_user_s_history_too(repo):
    process = repo.start(f"{WAITS}; rm -rf .git; touch $OUT/gone; sleep 100")
    before = once_held(repo, f"git pack-refs --all; {COMMITS}; {STAGES}")
    wait_for(lambda: b"objects:" in next(repo.state.glob("authors/*/notes")).read_bytes())
    repo.write("../go", "")
    wait_for(lambda: repo.has("../gone"))
    process.kill()
    process.wait()
    assert repo.sssf("recover", "--yes").status == 0
    assert repo.everything() == before


@pytest.mark.parametrize(
    ("path", "agents", "is_lost"),
    [
        ("lib/new", "rm lib/new", True),
        ("lib/new", "echo rewritten > lib/new", True),
        ("lib/tax.py", "echo rewritten > lib/tax.py", True),
        ("lib/new", "sed -i s/agent/rewritten/ lib/new", False),
    ],
)
def test_the_user_s_lines_among_the_agent_s_are_lost_if_it_wipes_them(repo, path, agents, is_lost):
    process = repo.start(f"echo agent > {path}; sleep 0.05; {WAITS}; {agents}", "coder")
    [change] = meanwhile(repo, process, f"seq -f 'mine %g' 5 >> {path}")["phases"][0]["changes"]
    assert change["discarded_work"] == is_lost
    repo.sssf("restore", "last", "--lost", "--yes")
    assert "mine 3" in repo.read(path)


@pytest.mark.parametrize("how", ["kill -9 $PPID", "true"], ids=["witness killed", "witness alive"])
def test_a_repository_comes_back_whole_however_much_of_its_removal_was_heard(repo, how):
    repo.sh("git branch one; git branch two")
    before = repo.everything()
    assert repo.exec(f"sh -c 'rm .git/HEAD .git/refs/heads/one'; rm -rf .git; {how}").status == 3
    assert repo.everything() == before


ALTERNATES = ".git/objects/info/alternates"
BORROWS = f"mv .git/objects ../lender; mkdir -p .git/objects/{{info,pack}}; realpath ../lender > {ALTERNATES}"


def test_taking_a_copy_of_borrowed_history_is_no_damage(repo):
    repo.sh(BORROWS)
    assert repo.exec(f"git repack -qad; rm {ALTERNATES}").status == 0


@pytest.mark.parametrize(
    "agents",
    ["rm -rf .git", "rm -rf .git/objects", "rm -rf .git; git init -q", f"rm {ALTERNATES}", f": > {ALTERNATES}"],
)
def test_a_repository_that_borrows_its_history_comes_back_whole(repo, agents):
    repo.sh(BORROWS)
    before = repo.everything()
    assert repo.exec(agents).status == 3
    assert repo.git("log", "--format=%s")
    assert repo.everything() == before


def test_a_repository_comes_back_with_the_files_whose_names_are_like_a_tool_s_folders(repo):
    repo.sh(
        "git branch node_modules/x; git branch __pycache__/y; mkdir -p .git/hooks/.venv; echo a > .git/hooks/.venv/a"
    )
    before = repo.everything()
    assert repo.exec("rm -rf .git").status == 3
    assert (repo.everything(), repo.read(".git/hooks/.venv/a")) == (before, "a\n")


@pytest.mark.parametrize(("mine", "agents"), TAKEN_BACK)
def test_it_comes_back_though_the_run_had_no_look_in_between(repo, mine, agents):
    process = repo.start(f"{WAITS}; {agents}; touch $OUT/done")
    process.send_signal(signal.SIGSTOP)
    repo.sh(mine)
    before = repo.everything(), repo.sh("ls .git/hooks")
    repo.write("../go", "")
    wait_for(lambda: repo.has("../done"))
    process.send_signal(signal.SIGCONT)
    assert (process.wait(), repo.everything(), repo.sh("ls .git/hooks")) == (3, *before)


@pytest.mark.parametrize("part", ["", "/side", "/side/index", "/side/HEAD"])
@pytest.mark.parametrize("is_added_later", [False, True])
def test_another_worktree_that_is_cut_off_comes_back_as_the_user_left_it(repo, part, is_added_later):
    repo.sh("true" if is_added_later else "git worktree add -q ../side")
    side = Repo(repo.root.parent / "side")
    process = repo.start(f"{WAITS}; rm -rf .git/worktrees{part}")
    repo.sh("git worktree add -q ../side" if is_added_later else "true")
    side.sh(f"git switch -qc mine; {COMMITS}; {STAGES}")
    before = side.everything()
    changes = meanwhile(repo, process, "true")["phases"][0]["changes"]
    assert [change["path"] for change in changes if change["breach"]] == [".git/worktrees/side"]
    assert (process.returncode, side.everything()) == (3, before)


@pytest.mark.parametrize("agents", ["git worktree remove -f ~/side", "rm -rf ~/side; git worktree prune"])
def test_a_worktree_that_the_user_added_meanwhile_comes_back_with_what_was_staged(repo, agents):
    process = repo.start(f"{WAITS}; {agents}", "anyone")
    repo.sh(f"git worktree add -q ~/side; cd ~/side; {STAGES}")
    side = Repo(repo.root.parent / "home/side")
    before = side.everything()
    meanwhile(repo, process, "true")
    assert (repo.sssf("restore", "last", "--lost", "--yes").status, side.everything()) == (0, before)


@pytest.mark.parametrize(
    "agents", ["git worktree remove ../side", "rm -r ../side; git worktree prune", "git worktree move ../side ../moved"]
)
def test_putting_a_clean_worktree_away_is_no_breach(repo, agents):
    repo.sh("git worktree add -q ../side")
    assert repo.exec(agents).breaches == {}
