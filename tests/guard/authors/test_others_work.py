"""Others' work is never committed, landed or put in a run's patch."""

import json

from support import reply, scripted

WAITS = "touch $READY; until [ -e $OUT/go ]; do sleep 0.05; done"


def meanwhile(repo, process, script):
    repo.sh(f"{script}; touch $OUT/go")
    return json.loads(process.communicate()[0])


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


def test_packages_that_git_does_not_ignore_are_rolled_back_as_the_agent_s(repo):
    before = repo.everything()
    result = repo.exec("mkdir -p node_modules/p/lib; echo 1 | tee node_modules/p/a.js node_modules/p/lib/b.js")
    assert (result.status, set(result.outcomes.values())) == (3, {"removed"})
    assert repo.everything() == before
