"""Workflows from end to end, with `command` agents."""

import json

import pytest

from support import reply, scripted

CAST = {
    "scout": reply(findings=[{"file": "lib/tax.py"}]),
    "planner": "mkdir -p specs; echo plan > specs/p.md\n" + reply(artifacts=["specs/p.md"], commit_message="Plan it"),
    # The first build fails the test, and the first fix passes it but not the review.
    "builder": "echo $SSSF_PHASE >> lib/built\n" + reply(changed_files=["lib/built"], commit_message="Build it"),
    "reviewer": f"if grep -q revise lib/built; then\n{reply(approved=True)}else\n{reply(blocking=['tidy it'])}fi",
    "documenter": "mkdir -p docs; cp $SSSF_HANDOFF_DIR/changes.diff docs/d.md\n" + reply(artifacts=["docs/d.md"]),
}
WRITES = {"scout": [], "planner": ["specs/"], "builder": ["lib/"], "reviewer": [], "documenter": ["docs/"]}


def cast(repo, scripts=None, defaults=None, **more):
    agents = [{"name": name, "writes": WRITES[name], **scripted(s)} for name, s in (CAST | (scripts or {})).items()]
    checks = {"test": "grep -q fix lib/built || { echo no fix yet; exit 1; }", "lint": ["true"]}
    repo.configure(
        {"defaults": {"protected_files": ["exam/"], **(defaults or {})}, "agents": agents, "checks": checks, **more}
    )


def one_phase(repo, script, defaults=None, **step):
    cast(repo, {"builder": script}, defaults, workflows={"w": [{"name": "p", "agent": "builder", **step}]})
    return repo.sssf("run", "w", "do it", "--json")


@pytest.mark.parametrize(
    ("workflow", "phases", "commits"),
    [
        ("prompt", "prompt", []),
        ("adw_scout", "scout", []),
        ("plan", "plan", []),
        ("build", "build", []),
        ("quality", "quality", []),
        ("document", "changes document", []),
        ("plan_build", "plan build commit", ["Build it"]),
        ("build_test", "build test_1! fix_1 test_2", []),
        ("build_review", "build review_1 revise_1 review_2", []),
        ("plan_build_test", "plan build test_1! fix_1 test_2 commit", ["Build it"]),
        ("plan_build_test_quality", "plan build verify_1! fix_1 verify_2 commit", ["Build it"]),
        (
            "simple_sdlc",
            "plan commit_plan build test_1! fix_1 test_2 review_1 revise_1 review_2 retest commit_build changes document commit_docs",
            ["Plan it", "Build it", "sssf(r1): add a thing"],
        ),
    ],
)
def test_the_twelve_starters(repo, workflow, phases, commits):
    cast(repo)
    repo.sh("git switch -qc work")
    if workflow in ("quality", "document"):
        repo.write("lib/built", "fix\n")
    result = repo.sssf("run", workflow, "add a thing", "--id", "r1", "--json")
    assert result.status == 0, result.err
    assert " ".join(name + "!" * (status != "success") for name, status in result.phases) == phases
    assert repo.git("log", "--reverse", "--format=%s", "main..").splitlines() == commits
    assert not commits or repo.git("status", "--porcelain") == ""
    assert "document" not in phases or "+fix" in repo.read("docs/d.md")
    assert repo.query("SELECT adw_name, status FROM sessions") == [(f"adw_{workflow.removeprefix('adw_')}", "success")]


def test_loops_are_bounded_and_the_last_fix_is_tested(repo):
    cast(repo, {"builder": 'echo "$PROMPT" >> $OUT/prompts\n' + reply()})
    result = repo.sssf("run", "plan_build_test", "x", "--json")
    assert result.status == 1 and [name for name, _ in result.phases][-2:] == ["fix_3", "test_4"]
    assert "no fix yet" in repo.read("../prompts") and "specs" in repo.git("status", "--porcelain")
    result = repo.sssf("run", "build_review", "x", "--json")
    assert (result.status, result.phases[-1][0]) == (1, "review_3") and "tidy it" in result.json["error"]
    assert len(repo.query("SELECT 1 FROM events WHERE name = 'not_accepted'")) == 2


def test_json_gets_two_corrections(repo):
    script = f'echo "$PROMPT" > $OUT/p$SSSF_ATTEMPT\nif [ $SSSF_ATTEMPT = $WHEN ]; then echo "{{a}} \\`\\`\\`json"\n{reply()}else echo \'{{"status": "done"}}\'; fi'
    assert one_phase(repo, f"WHEN=3\n{script}", output="generic").status == 0
    assert "do it" in repo.read("../p3") and "status: Input should be" in repo.read("../p3")
    assert repo.query("SELECT valid FROM envelopes") == [(0,), (0,), (1,)]
    result = one_phase(repo, f"WHEN=4\n{script}", output="generic")
    assert result.status == 1 and "no valid envelope in 3 tries" in result.phase["error"]


@pytest.mark.parametrize(
    ("gate", "output", "bad", "good", "complaint"),
    [
        (
            "artifacts_exist",
            "plan",
            reply(artifacts=["lib/a"]),
            "touch lib/a\n" + reply(artifacts=["lib/a"]),
            "lib/a does not exist",
        ),
        (
            "files_non_empty",
            "plan",
            "touch lib/a\n" + reply(artifacts=["lib/a"]),
            "echo x > lib/a\n" + reply(artifacts=["lib/a"]),
            "is empty",
        ),
        (
            "json_parses",
            "plan",
            "echo { > lib/a.json\n" + reply(artifacts=["lib/a.json"]),
            "echo {} > lib/a.json\n" + reply(artifacts=["lib/a.json"]),
            "not valid JSON",
        ),
        (
            "diff_matches_claims",
            "build",
            reply(changed_files=["lib/tax.py"]),
            "rm lib/tax.py\n" + reply(changed_files=["./lib/tax.py"]),
            "did not change",
        ),
        (
            "diff_matches_claims",
            "build",
            "touch lib/a\n" + reply(),
            reply(changed_files=["lib/a"]),
            "lib/a was added, but is not in",
        ),
        (
            "verdict_consistent",
            "review",
            reply(approved=True, blocking=["x"]),
            reply(approved=True),
            "blocking or unmet",
        ),
        ("tests_pass(test -e lib/a)", "build", reply(), "touch lib/a\n" + reply(), "exited 1"),
    ],
)
def test_a_gate_s_complaint_goes_back_to_the_agent(repo, gate, output, bad, good, complaint):
    script = f'if [ $SSSF_ATTEMPT = 1 ]; then\n{bad}else echo "$PROMPT" > $OUT/prompt\n{good}fi'
    failed = one_phase(repo, script, output=output, gates=[gate])
    assert failed.status == 1 and complaint in failed.phase["error"]
    repo.sh("git clean -qfd")
    assert one_phase(repo, script, output=output, gates=[gate], retries=1).status == 0
    assert complaint in repo.read("../prompt")


def test_a_breach_in_an_early_try_fails_the_phase_before_its_envelope_counts(repo):
    result = one_phase(repo, f"if [ $SSSF_ATTEMPT = 1 ]; then touch top; else\n{reply()}fi", output="generic")
    assert (result.status, result.outcomes) == (3, {"top": "removed"})
    assert repo.query("SELECT count(*) FROM envelopes WHERE valid") == [(0,)]


def test_a_check_is_guarded(repo):
    cast(repo, checks={"test": "echo pass > exam/grade.py; touch report"})
    result = repo.sssf("run", "quality", "x", "--json")
    assert (result.status, result.outcomes) == (3, {"exam/grade.py": "restored", "report": "kept"})


def test_each_phase_has_its_own_snapshot_and_boundary(repo):
    cast(repo, {"builder": "echo changed > specs/p.md\n" + reply()})
    assert repo.sssf("run", "plan_build", "x", "--json").outcomes == {"specs/p.md": "restored"}
    assert repo.read("specs/p.md") == "plan\n"


def test_prompt_files_are_filled_in_one_pass(repo):
    repo.write("p/user.md", "\ufeff{{prompt}}|{{previous_envelope}}|{{context_handoff_dir}}|{{other}}\r\n")
    repo.write("p/system.md", "Be brief.")
    repo.write("request.txt", "keep {{context_handoff_dir}} \\1 $(x)")
    agent = {
        "name": "mine",
        "prompt_engineering": {"system": "p/system.md", "user": "p/user.md"},
        **scripted('echo "$PROMPT"'),
    }
    repo.configure({"agents": [agent], "workflows": {"w": [{"name": "p", "agent": "builder"}]}})
    result = repo.sssf("run", "w", "request.txt", "--agent", "mine", "--id", "r")
    assert (
        result.out
        == "Be brief.\n\nkeep {{context_handoff_dir}} \\1 $(x)|(none)|.sssf/sessions/r/context_handoff|{{other}}\n"
    )


def test_problems_are_reported_before_the_first_phase(repo):
    agents = [
        {"name": "planner", **scripted("touch $OUT/started"), "prompt_engineering": {"user": "gone.md"}},
        {"name": "builder", "coding_agent": "pi"},
        {"name": "reviewer", "coding_agent": "grok"},
        {"name": "documenter", "coding_agent": "codex"},
        {"name": "unused", "coding_agent": "omp"},
    ]
    repo.configure({"agents": agents})
    repo.sh(
        "mkdir ../bin; printf '#!/bin/sh\\necho 0.74.2\\n' > ../bin/pi; chmod +x ../bin/pi; ln -s $(which git bash) ../bin"
    )
    result = repo.sssf("run", "simple_sdlc", "x", env={"PATH": str(repo.root.parent / "bin")})
    assert result.status == 2 and not repo.has("../started") and "omp" not in result.err
    for words in (
        "gone.md is missing",
        "0.74.2 is too old",
        "'test' is not set",
        "'grok' is not supported",
        "codex is not on PATH",
    ):
        assert words in result.err


@pytest.mark.parametrize(
    ("limit", "script", "words"),
    [
        ("timeout_seconds", "while :; do echo busy; sleep 0.1; done", "timed out after 1 s"),
        ("idle_timeout_seconds", "sleep 100", "silent for 1 s"),
    ],
)
def test_timeouts(repo, limit, script, words):
    result = one_phase(repo, script, {limit: 1})
    assert result.status == 1 and words in result.phase["error"]


def test_resume_goes_on_and_commits_the_failed_try_s_work_too(repo):
    cast(repo, {"builder": "[ -e $OUT/ok ] || { touch lib/half; exit 1; }\n" + CAST["builder"]})
    run = repo.sssf("run", "plan_build", "x", "--json").json["run_id"]
    repo.write("../ok", "")
    assert repo.sssf("resume", run, "--json").phases == [("build", "success"), ("commit", "success")]
    assert repo.git("show", "--name-only", "--format=").split() == ["lib/built", "lib/half", "specs/p.md"]
    assert "has finished" in repo.sssf("resume", run).err


def test_id_joins_a_run(repo):
    cast(repo, {"builder": 'echo "$PROMPT" > $OUT/prompt\n' + CAST["builder"]})
    for workflow in ("plan", "build"):
        assert repo.sssf("run", workflow, "x", "--id", "joined").status == 0
    assert repo.query("SELECT adw_name FROM sessions") == [("adw_plan + adw_build",)]
    assert repo.query("SELECT seq, name FROM phases") == [(1, "request"), (2, "plan"), (3, "request"), (4, "build")]
    assert "specs/p.md" in repo.read("../prompt")
    assert repo.sssf("run", "plan", "x", "--id", "../up").status == 2


def committing(repo, script):
    steps = [{"name": "build", "agent": "builder", "writes": ["."]}, {"name": "commit", "commit": True}]
    cast(repo, {"builder": script}, workflows={"w": steps})
    return lambda: repo.sssf("run", "w", "x", "--json", "--id", "r")


def changed_lines(repo, *arguments):
    return [line for line in repo.git(*arguments, "-U0").splitlines() if line[:1] == "+" and line[:3] != "+++"]


def test_a_commit_leaves_the_user_s_work_as_it_was_even_in_the_same_file(repo):
    run = committing(
        repo,
        "sed -i 's/^line 15$/agent/' lib/cart.py; rm notes/todo.md; echo x > lib/new; chmod +x lib/new; touch x.log",
    )
    repo.sh(
        "sed -i 's/^line 2$/staged/' lib/cart.py; echo other >> lib/tax.py; git add lib; sed -i 's/^line 28$/unstaged/' lib/cart.py; touch draft"
    )
    assert run().status == 0
    assert changed_lines(repo, "show") == ["+agent", "+x"]
    assert changed_lines(repo, "diff", "--cached") == ["+staged", "+other"]
    assert changed_lines(repo, "diff") == ["+unstaged"]
    assert repo.git("status", "--porcelain") == "MM lib/cart.py\nM  lib/tax.py\n?? draft\n"
    assert "Sssf-Run: r\nSssf-Actor: op@example.com" in repo.git("log", "-1", "--format=%B")
    assert repo.git("ls-tree", "HEAD", "lib/new").startswith("100755")


@pytest.mark.parametrize("mine", ["echo mine >> lib/tax.py", "git rm -q --cached lib/tax.py; git commit -qm untrack"])
def test_tangled_work_commits_nothing(repo, mine):
    run = committing(repo, "echo agent >> lib/tax.py; touch lib/new")
    repo.sh(mine)
    head, result = repo.git("rev-parse", "HEAD"), run()
    assert result.status == 1 and "cannot be separated" in result.phase["error"]
    assert repo.git("rev-parse", "HEAD") == head and "agent" in repo.read("lib/tax.py")


@pytest.mark.parametrize(("hook", "words"), [("echo not today; exit 1", "not today"), ("git add -u", "taken back")])
def test_a_hook_can_refuse_but_not_sweep_in_the_user_s_work(repo, hook, words):
    run = committing(repo, "touch lib/new")
    repo.sh(
        f"echo mine >> lib/tax.py; printf '#!/bin/sh\\n{hook}\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
    )
    head, result = repo.git("rev-parse", "HEAD"), run()
    assert result.status == 1 and words in result.phase["error"]
    assert (repo.git("rev-parse", "HEAD"), repo.git("status", "--porcelain")) == (head, " M lib/tax.py\n?? lib/new\n")


def test_signing_and_line_ending_settings_apply(repo):
    run = committing(repo, r"printf 'a\r\nb\r\n' > lib/win.txt")
    repo.write("../sign", "#!/bin/sh\ncat >/dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\necho signed-by-test\n")
    repo.sh(
        "chmod +x ../sign; git config commit.gpgsign true; git config gpg.program $OUT/sign; git config core.autocrlf input"
    )
    assert run().status == 0
    assert "gpgsig signed-by-test" in repo.git("cat-file", "commit", "HEAD")
    assert repo.git("cat-file", "-s", "HEAD:lib/win.txt") == "4\n"


def test_observability_db_gets_our_runs_and_can_be_lost(repo):
    cast(repo, {"scout": "rm -f .sssf/sssf.db*; touch top\n" + reply()}, observability={"db": ".sssf/sssf.db"})
    mirror = repo.root / ".sssf/sssf.db"
    mirror.parent.mkdir()
    repo.query(
        "CREATE TABLE sessions (adw_id TEXT PRIMARY KEY, status TEXT, started_at TEXT, fork_only TEXT)", database=mirror
    )
    repo.query("INSERT INTO sessions VALUES ('old', 'running', '2020', 'x')", database=mirror)
    assert repo.sssf("run", "plan", "x", "--id", "old").status == 0
    assert repo.sssf("run", "plan", "x", "--id", "new").status == 0
    rows = repo.query("SELECT adw_id, status, fork_only FROM sessions", database=mirror)
    assert rows == [("old", "running", "x"), ("new", "success", None)]
    assert repo.sssf("run", "scout", "x", "--id", "wrecker").status == 3
    assert len(repo.query("SELECT 1 FROM sessions", database=mirror)) == 3
    [(payload,)] = repo.query("SELECT payload_json FROM events WHERE name = 'permission_breach'", database=mirror)
    assert "top — deleted" in json.loads(payload)["error"]
    assert len(repo.sssf("breaches", "--json").lines) == 1


def test_the_demo_runs_to_its_end(repo):
    result = repo.sssf("demo", "--headless", "--json", cwd="..", env={"SSSF_DEMO_PACE": "0", "HOME": "/nonexistent"})
    assert (result.status, len(result.phases)) == (0, 5)
    wiped = {
        each["path"].rpartition("/")[2]: each["outcome"]
        for each in result.json["phases"][1]["changes"]
        if each["discarded_work"]
    }
    assert wiped == {"Documents": "restored", "check_app.py": "restored"}
    assert not repo.has("../state")
