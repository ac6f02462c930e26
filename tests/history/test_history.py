"""The history, on the command line and on screen, and the other screens."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest
from driving import executing, opened

from sssf.core.api.history import Past
from sssf.core.config.loading import Config
from sssf.tui.screens.history.screen import HistoryScreen
from sssf.tui.screens.outbox import OutboxScreen
from sssf.tui.screens.start import StartScreen
from support import reply, scripted


@pytest.fixture
def past(repo):
    repo.exec("echo needle$((1+1)) > exam/grade.py; echo kept > lib/tax.py", "coder")
    repo.exec("touch notes/new")
    return repo


@pytest.mark.parametrize(
    ("options", "agents"),
    [
        ([], ["reader", "coder"]),
        (["--agent", "coder"], ["coder"]),
        (["--path", "notes"], ["reader"]),
        (["--path", "**/*.py", "--rule", "protected"], ["coder"]),
        (["--outcome", "removed"], ["reader"]),
        (["--search", "needle2"], ["coder"]),
        (["--search", 'a" OR "e* NEAR('], []),
        (["--since", "1h", "--until", "today"], ["reader", "coder"]),
        (["--since", "2999-01-01"], []),
    ],
)
def test_filters(past, options, agents):
    result = past.sssf("breaches", "--json", *options)
    assert (result.status, [line["agent"] for line in result.lines]) == (0, agents)


def test_runs_show_and_why(past):
    newer, older = past.sssf("runs", "--json").lines
    assert (older["status"], older["breaches"]) == ("fail", 1) and newer["run_id"] in past.sssf("runs").out
    assert (
        "--- a/lib/tax.py\n+++ b/lib/tax.py\n@@ -1,1 +1,1 @@\n-RATE = 1\n+kept\n"
        in past.sssf("show", older["run_id"], "--patch").out
    )
    assert past.sssf("show", older["run_id"], "--json").outcomes == {"exam/grade.py": "restored", "lib/tax.py": "kept"}
    [why] = past.sssf("why", "tax.py", "--json", cwd="lib").lines
    assert (why["run_id"], why["agent"], why["outcome"]) == (older["run_id"], "coder", "kept")
    assert "not a date" in past.sssf("breaches", "--since", "01/02/2026").err


def foreign(folder):
    errors = [
        'scout is read-only but modified 2 path(s):\n  - "\\347\\254\\224.txt" — could not delete (a — b)\n  - a - b.txt — deleted',
        "another header\n  - src/{a.py => b.py} - rolled back\na trailing note",
        "no paths at all",
    ]
    payloads = [*(json.dumps({"agent": "scout", "error": error}) for error in errors), "{not json", None]
    folder.mkdir()
    with closing(sqlite3.connect(folder / "a b?.db")) as database, database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE sessions (adw_id, status, fork_only)")
        database.execute("INSERT INTO sessions VALUES ('r', 'fail', 1)")
        database.execute("CREATE TABLE events (adw_id, phase_id, type, name, payload_json, started_at, extra)")
        rows = [("permission_breach", payload, f"2026-01-0{day + 1}") for day, payload in enumerate(payloads)]
        database.executemany(
            "INSERT INTO events VALUES ('r', 'r_02_scout', 'error', ?, ?, ?, 0)", [*rows, ("scout", payloads[0], "")]
        )
    return folder / "a b?.db"


def test_a_database_of_sssf_s_opens_unchanged(repo, tmp_path):
    path = foreign(tmp_path / "theirs")
    digest = hashlib.sha256(path.read_bytes()).digest()
    found = repo.sssf("breaches", "--db", path, "--json", cwd="..").lines[::-1]
    assert [[(each["path"], each["outcome"]) for each in breach["paths"]] for breach in found] == [
        [("a - b.txt", "deleted"), ("笔.txt", "could not delete (a — b)")],
        [("src/{a.py => b.py}", "rolled back")],
        [],
        [],
        [],
    ]
    assert (found[0]["phase"], found[3]["error"]) == ("scout", "{not json")
    assert repo.sssf("runs", "--db", path).status == repo.sssf("show", "r", "--db", path).status == 0
    repo.configure({"observability": {"db": str(path)}})
    assert len(repo.sssf("breaches", "--json").lines) == 5
    assert hashlib.sha256(path.read_bytes()).digest() == digest and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("content", [b"", b"plain text, and long enough to be read as a header" * 9, None])
def test_a_file_that_is_no_such_database(repo, content):
    if content is not None:
        repo.write("x.db", content)
    result = repo.sssf("breaches", "--db", "x.db")
    assert result.status == 2 and ("no such file" if content is None else "not an SSSF database") in result.err


def history(repo):
    config = Config.load(repo.root)
    return opened(config, lambda app: app.push_screen(HistoryScreen(Past.of(config))))


async def test_browsing_filtering_and_bringing_back(past):
    async with history(past) as ui:
        await ui.sees("Breaches (2)", "Added an empty file")
        await ui.press("slash")
        await ui.enter("rule:protected needle2")
        await ui.sees("Breaches (1)", "+ needle2", "coder could write lib/", "Request: bash -c")
        await ui.press("u", sees="Brought back exam/grade.py")
        assert past.read("exam/grade.py") == "needle2\n"
        await ui.press("escape", sees="Breaches (2)")
        await ui.press("2", sees="Runs (2)")
        await ui.press("j", sees="lib/tax.py")
        await ui.press("enter", "G", sees="+ kept")
        await ui.press("3")
        await ui.sees("Breaches per day", "By agent", "exam/grade.py ▇")
        await ui.press("1", sees="Breaches (2)")


async def test_a_run_in_another_terminal_appears_as_it_happens(repo):
    async with history(repo) as ui:
        await ui.sees("No breaches are on record")
        supervisor = repo.start("touch top $READY; sleep 100")
        try:
            await ui.sees("Breaches (1)", "Outcome: open")
        finally:
            supervisor.terminate()
            supervisor.communicate()
        await ui.sees("Outcome: removed")


async def test_a_path_that_keeps_being_waived_earns_a_writes_line(repo):
    for _ in range(2):
        async with executing(repo, "echo x >> notes/todo.md") as ui:
            await ui.sees("REVIEW", "BREACH")
            await ui.press("w", sees="Waived")
            await ui.press("a", sees="SUCCESS")
    async with history(repo) as ui:
        await ui.press("3", sees='writes: ["lib/", "notes/todo.md"]')
    assert repo.sssf("why", "notes/todo.md", "--json").lines[0]["approver"] == "op@example.com"


async def test_the_start_screen_starts_a_workflow(repo):
    repo.configure({"agents": [{"name": "scout", **scripted('echo "$PROMPT" > $OUT/prompt\n' + reply())}]})
    config = Config.load(repo.root)
    async with opened(config, lambda app: app.push_screen(StartScreen(config))) as ui:
        await ui.press("o", sees="The outbox is empty")
        await ui.press("q", "j", sees="scout writes nothing")
        await ui.press("enter", "enter", sees="the request is empty")
        await ui.enter("q? where", sees="REVIEW")
    assert "q? where" in repo.read("../prompt")


async def test_a_rejected_write_shows_the_permit_that_it_broke(repo):
    repo.write("permits.json", '{"version": 1, "demo_id": "d", "write_roots": ["lib/"]}')
    repo.sssf("exec", "--outbox", "--", "touch", "top")
    config = Config.load(repo.root)
    async with opened(config, lambda app: app.push_screen(StartScreen(config))) as ui:
        await ui.press("o", sees="q back")
        await ui.press("q", "h", sees="could write anything not protected, within lib/")


async def test_the_outbox_screen_flushes_and_discards(repo):
    repo.exec("echo one > lib/a; echo two > lib/b; echo three > top", "coder", "--outbox")
    config = Config.load(repo.root)
    async with opened(config, lambda app: app.push_screen(OutboxScreen(config))) as ui:
        await ui.sees("2 queued", "+ one")
        await ui.press("a", sees="Flushed lib/a")
        await ui.press("j", sees="+ two")
        await ui.press("D", "y", sees="discarded")
        await ui.press("g", "a", sees="this record is rejected")
    assert (repo.has("lib/a"), repo.has("lib/b"), repo.has("top")) == (True, False, False)
