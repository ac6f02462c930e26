"""A workflow's file, in its own process, through the command line."""

import json
import signal
import subprocess

import pytest

from support import is_running, reply, scripted, wait_for


def flow(repo, source, builder="echo new >> lib/tax.py", **config):
    repo.write("flows/mine.py", source)
    repo.commit()
    agents = [{"name": "builder", **scripted(f"echo $SSSF_PHASE >> $OUT/calls\n{builder}")}]
    repo.configure({"agents": agents, **config})


def test_what_it_prints_is_shown_and_stays_out_of_the_json(repo):
    source = """
import colorsys, os
print("loading")
def workflow(run):
    print("asked to", run.request)
    os.system("echo from a child")
    run.agent("build", agent="builder", prompt="a name that is not UTF-8: \\udce9")
"""
    repo.write("flows/colorsys.py", "print('this is not the library')")
    flow(repo, source, workflows={"mine": "flows/mine.py"})
    result = repo.sssf("run", "mine", "fly", "--json")
    assert result.phases == [("build", "success")]
    assert result.err.index("loading\nasked to fly\nfrom a child\n") < result.err.index("build:")
    assert repo.sssf("run", "mine.py", "fly", cwd="flows").out == "loading\nasked to fly\nfrom a child\n"
    assert repo.git("status", "--porcelain") == " M lib/tax.py\n"


def test_its_exception_names_its_own_line_and_the_mended_file_resumes(repo):
    source = """
def pick(table):
    return table["missing"]
def workflow(run):
    run.agent("build", agent="builder")
    pick({})
    run.commit("commit")
"""
    flow(repo, source)
    result = repo.sssf("run", "flows/mine.py", "x", "--id", "r", "--json")
    assert result.status == 1
    assert result.json["error"].splitlines() == [
        "flows/mine.py:3: KeyError: 'missing'",
        '    return table["missing"]',
        "  called from flows/mine.py:6",
    ]
    assert repo.query("SELECT status FROM sessions") == [("fail",)]
    repo.write("flows/mine.py", source.replace('"build"', '"make"'))
    changed = repo.sssf("resume", "r")
    assert changed.status == 2 and "flows/mine.py has changed since run r" in changed.err
    repo.write("flows/mine.py", source.replace("    pick({})\n", ""))
    assert repo.sssf("resume", "r", "--json").phases == [("commit", "success")]
    assert repo.read("../calls") == "build\n"


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        ("x = 1\ndef workflow(run)\n", 2, "flows/mine.py:2: SyntaxError"),
        ("import no_such_module\n", 2, "flows/mine.py:1: ModuleNotFoundError"),
        ("", 2, "flows/mine.py: it has no `def workflow(run)`"),
        ("async def workflow(run): pass\n", 2, "plain function"),
        ("def workflow(run):\n    run.agent('a', agent='bulder')\n", 1, "flows/mine.py:2: there is no agent named"),
        ("import os\ndef workflow(run): os._exit(7)\n", 1, "mine.py exited 7 before"),
        ("def workflow(run):\n    run.agent('a', agent='builder', gates=[lambda e: 1 / 0])\n", 1, "mine.py:2: ZeroDiv"),
    ],
)
def test_a_broken_file_leaves_nothing_open(repo, source, status, words):
    flow(repo, source)
    result = repo.sssf("run", "flows/mine.py", "x")
    assert result.status == status and words in result.err
    assert "core/workflow" not in result.err
    assert repo.sssf("exec", "--", "true").status == 0


def test_the_file_and_its_helpers_are_protected_and_a_breach_cannot_be_caught(repo):
    source = """
import helper
def workflow(run):
    for name in ("first", "second"):
        try:
            run.agent(name, agent="builder")
        except BaseException:
            pass
"""
    repo.write("flows/helper.py", "")
    flow(repo, source, builder="echo '# x' | tee -a flows/mine.py flows/helper.py flows/notes.md")
    result = repo.sssf("run", "flows/mine.py", "x", "--json")
    assert (result.status, result.phases) == (3, [("first", "fail")])
    assert result.breaches == {"flows/mine.py": "protected", "flows/helper.py": "protected"}
    assert repo.read("flows/mine.py") == source


def test_a_stop_ends_a_workflow_that_catches_everything(repo):
    source = """
import os, pathlib, time
def workflow(run):
    run.agent("build", agent="builder")
    pathlib.Path(os.environ["OUT"], "pid").write_text(f"{os.getpid()}\\n")
    while True:
        try:
            time.sleep(100)
        except BaseException:
            pass
"""
    flow(repo, source)
    command = ["run", "flows/mine.py", "x", "--json"]
    process = repo.spawn(*command, stdout=subprocess.PIPE)
    wait_for(lambda: repo.has("../pid") and repo.read("../pid").endswith("\n"))
    assert "running its own code" in repo.sssf("restore", "last", "--yes").err
    process.send_signal(signal.SIGTERM)
    assert json.loads(process.communicate()[0])["status"] == "interrupted"
    assert process.returncode == 143 and not is_running(repo.read("../pid"))


def test_a_named_file_is_protected_in_every_run_and_run_only_when_asked_for(repo):
    flow(
        repo, "import os\nopen(os.environ['OUT'] + '/ran', 'w')\n", workflows={"mine": "flows/mine.py", "w": "gone.py"}
    )
    checked = repo.sssf("check", "--json").json
    assert "mine" in checked["workflows"] and "gone.py is missing" in checked["warnings"][0]
    assert repo.sssf("explain", "--json", "flows/mine.py").json["rule"] == "protected"
    assert repo.sssf("run", "prompt", "x").status == 1
    assert not repo.has("../ran")


def test_a_detached_run_reports_to_wait(repo):
    flow(repo, "def workflow(run):\n    run.agent('build', agent='builder')\n    run.commit('commit')\n")
    run = repo.sssf("run", "flows/mine.py", "x", "--detach", "--json").json["run_id"]
    assert repo.sssf("wait", run, "--json").phases == [("build", "success"), ("commit", "success")]


def test_in_a_worktree_the_checkout_s_file_runs_and_resumes(repo):
    source = """
def workflow(run):
    run.agent("build", agent="builder")
    assert (run.root / "lib/tax.py").read_text().endswith("new\\n")
    run.commit("commit")
"""
    flow(repo, "")
    repo.write("flows/mine.py", source.replace("new", "old"))
    failed = repo.sssf("run", "flows/mine.py", "x", "--worktree", "--id", "r", "--json")
    assert failed.json["error"].startswith("flows/mine.py:4: AssertionError")
    repo.write("flows/mine.py", source)
    assert repo.sssf("resume", "r", "--json").phases == [("commit", "success")]
    assert (repo.read("lib/tax.py"), repo.git("show", "sssf/r:lib/tax.py")) == ("RATE = 1\n", "RATE = 1\nnew\n")


def test_the_outbox_holds_a_phase_s_writes(repo):
    source = "def workflow(run):\n    run.agent('build', agent='builder', outbox=True, output='build')\n"
    repo.write("permits.json", json.dumps({"write_roots": ["lib/"]}))
    flow(repo, source, builder="echo new >> lib/tax.py\n" + reply())
    assert repo.sssf("run", "flows/mine.py", "x", "--json").outcomes == {"lib/tax.py": "queued"}
    assert repo.read("lib/tax.py") == "RATE = 1\n"
