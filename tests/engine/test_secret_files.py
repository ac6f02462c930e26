"""What leaves the state folder holds no secret that the run knew of, even when a later command prints it."""

import stat

from support import reply, scripted

FROM_ENVIRONMENT = "a8f3k2j9d0s7q1w5e6r4"
FROM_FILE = "lark-cedar-agate-13"
FROM_VAULT = "heron-quartz-birch-77"


def test_no_way_out_of_a_workflow_carries_one(repo, monkeypatch):
    repo.sh("for way in clean smudge; do git config filter.git-crypt.$way 'tr a-z n-za-m'; done")
    repo.write("vault/.gitattributes", "* filter=git-crypt\nREADME !filter\n")
    repo.write("vault/prod.yaml", f"the merger closes in March\npassword: {FROM_VAULT}\n")
    repo.write("vault/README", "Keys live here.\n")
    repo.write("lib/long.py", f"PASSWORD = '{FROM_FILE}'\n" + "pass\n" * 9)
    repo.write(".env", f"HOST=localhost\nAPI_KEY={FROM_FILE}\n")
    repo.commit()
    told = f"{FROM_ENVIRONMENT} {FROM_FILE} {FROM_VAULT}"
    build = (
        "cp .env lib/env.bak; cp vault/prod.yaml lib/prod.bak; echo 'replicas: 3' >> vault/prod.yaml;"
        "echo $DEPLOY_TOKEN > lib/token.py; printf '\\0%s' $DEPLOY_TOKEN > lib/token.bin;"
        "echo localhost | tee -a lib/tax.py lib/long.py vault/README; cat $OUT/told >&2; cat $OUT/reply"
    )
    repo.write("../told", told)
    repo.sh("{ " + reply(summary=told, commit_message=f"Use \x1b[31m{told}\x07") + "} > $OUT/reply")
    steps = [
        {"name": "build", "agent": "builder", "output": "plan"},
        {"name": "changes", "changes": True},
        {"name": "commit", "commit": True},
        {"name": "test", "check": "test"},
        {"name": "again", "agent": "failing"},
    ]
    agents = [{"name": "builder", **scripted(build)}, {"name": "failing", **scripted("cat $OUT/told >&2; exit 1")}]
    settings = {"checks": {"test": "cat $OUT/told"}, "observability": {"db": ".sssf/sssf.db"}}
    repo.configure({"agents": agents, "workflows": {"w": steps}, **settings})
    monkeypatch.setenv("DEPLOY_TOKEN", FROM_ENVIRONMENT)
    report = repo.sssf("run", "w", f"log in with {told}", "--json")
    monkeypatch.delenv("DEPLOY_TOKEN")

    assert "[secret] [secret] [secret]" in report.phase["error"]
    assert repo.git("log", "-1", "--format=%s") == "Use [secret] [secret] [secret]\n"
    patch = repo.sssf("diff", "last")
    assert patch.out.count("+localhost") == 3
    left_out = [line.split()[1] for line in patch.err.splitlines() if "is left out" in line]
    assert sorted(left_out) == ["lib/env.bak", "lib/prod.bak", "lib/token.bin", "lib/token.py", "vault/prod.yaml"]
    commands = (
        "show last --markdown",
        "show last --json --patch --raw",
        "runs --json",
        "log --json",
        "wait last --json",
    )
    ways_out = {command: repo.sssf(*command.split()).out for command in commands}
    files = [path for path in (repo.root / ".sssf").rglob("*") if path.is_file()]
    ways_out |= {str(path): path.read_text("latin-1") for path in files} | {"report": report.out, "patch": patch.out}
    assert all(ways_out[command] for command in commands)
    assert [(way, word) for way, text in ways_out.items() for word in (*told.split(), "merger") if word in text] == []
    private = [path for path in files if path.parent.name == "prompts" or path.name == "sssf.db"]
    private += (repo.root / ".sssf").glob("sessions/*/builder")
    assert len(private) == 6 and {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private} == {0}


def test_a_task_s_commit_has_none_even_where_its_subject_is_cut(repo, monkeypatch):
    repo.write(".env", f"API_KEY={FROM_FILE}\n")
    monkeypatch.setenv("DEPLOY_TOKEN", FROM_ENVIRONMENT)
    words = f"{'.' * 28}{FROM_ENVIRONMENT} {FROM_FILE} ghp_{'a1' * 18} \x1b]0;title\x07"
    assert repo.sssf("exec", "--worktree", "--", "bash", "-c", "echo 2 >> lib/tax.py", words).status == 0
    monkeypatch.delenv("DEPLOY_TOKEN")
    assert repo.sssf("land", "last", "--yes").status == 0
    message = repo.git("log", "-1", "--format=%B")
    assert "[secret] [secret] [secret]" in message
    assert not any(part in message for part in ("a8f3", "lark", "ghp_", "\x1b", "\x07"))


def test_a_placeholder_that_the_template_has_too_is_no_secret(repo):
    for name in (".env", ".env.example"):
        repo.write(name, "API_KEY=your-key-goes-here\n")
    repo.commit()
    repo.exec("echo 'PORT=1' >> .env.example", "anyone")
    assert " API_KEY=your-key-goes-here\n+PORT=1" in repo.sssf("diff", "last").out
