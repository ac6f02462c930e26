"""A loss is loud until it is mended, and `restore` claims no more than it did."""

import re
import shlex
import subprocess
import sys

import pytest
from driving import opened

from sssf.core.api.history import Past
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.policy.boundary import Boundary, Rule, Verdict
from sssf.core.config.loading import Config
from sssf.core.engine.change_log import failure_text
from sssf.tui.screens.history.screen import HistoryScreen


@pytest.fixture
def losing(repo):
    repo.sh("echo data/ >> .gitignore; git commit -qam ignore; mkdir data; echo only > data/a.csv; echo mine > draft")
    assert repo.exec("rm -r data draft; echo work > lib/new.py", "anyone").status == 0
    return repo


def test_a_loss_is_loud_until_it_is_back_and_again_after_an_undo(losing):
    repo = losing
    assert "success, 2 LOST" in repo.sssf("runs", "--lost").out
    assert "LOST" in repo.sssf("why", "data/a.csv").out
    [found] = repo.sssf("breaches", "--lost", "--json", "--path", "draft").lines
    assert [(path["path"], path["lost"]) for path in found["paths"]] == [("data", True), ("draft", True)]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert (repo.read("data/a.csv"), repo.read("draft"), repo.has("lib/new.py")) == ("only\n", "mine\n", True)
    assert repo.sssf("runs", "--json").json["lost"] == 0
    repo.sssf("undo", "--yes")
    run = repo.sssf("runs", "--json").json
    assert (run["lost"], repo.sssf("gc", "--json").json["pinned"]) == (2, [run["run_id"]])


@pytest.mark.parametrize("name", ["it's mine", "-rf", "caf\udce9", "two\nlines"])
def test_the_command_that_is_offered_works_as_it_is_shown(repo, name):
    (repo.root / name).write_text("mine")
    warned = repo.sssf("exec", "--headless", "--", "rm", f"./{name}").err
    for text in (warned, repo.sssf("why", f"./{name}").out):
        [command] = re.findall("Get it back with: sssf restore (.*)", text)
        assert repo.sssf("restore", "--yes", *shlex.split(command)).status == 0
        assert (repo.root / name).read_text() == "mine"
        assert repo.sssf("undo", "--yes").status == 0


def test_the_page_does_not_deny_a_loss_that_is_back(losing):
    assert losing.sssf("restore", "last", "--lost", "--yes").status == 0
    page = losing.sssf("show", "last", "--markdown").out
    assert "nothing still lost" in page and "`draft` in `exec`: brought back" in page


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_one_key_restores_from_the_history(losing, size):
    config = Config.load(losing.root)
    async with opened(config, lambda app: app.push_screen(HistoryScreen(Past.of(config))), size) as ui:
        await ui.sees("LOST (2)")
        await ui.press("2", sees="Runs (1)")
        await ui.sees("! 20", "draft")
        await ui.press("slash")
        await ui.enter("is:lost", sees="Runs (1) · is:lost")
        await ui.press("4", sees="Lost (1)")
        await ui.sees("r restore")
        await ui.press("enter", "j", sees="- mine")
        await ui.press("r", sees="Brought back draft")
        await ui.sees("LOST (1)", "brought back")
        assert (losing.read("draft"), losing.has("data")) == ("mine\n", False)
        await ui.press("k", sees="w meant")
        await ui.press("w", sees="as meant")
        await ui.misses("LOST (")
    assert losing.sssf("runs", "--json").json["lost"] == 0


def test_what_is_lost_outlasts_retention_until_gc_is_told_to_drop_it(losing):
    repo = losing
    run = repo.sssf("runs", "--json").json["run_id"]
    repo.write("sssf.config.yaml", "retention: {max_age_days: 0}")
    repo.sssf("exec", "--", "true")
    assert repo.sssf("restore", run, "data", "--yes").status == 0 and repo.read("data/a.csv") == "only\n"
    repo.sssf("exec", "--", "true")
    assert "1 run LOST" in repo.sssf("runs").out + repo.sssf("runs").err
    assert repo.sssf("gc", "--lost").status == 0
    said = repo.sssf("runs")
    assert "LOST" not in said.out + said.err


def test_ignored_files_that_may_be_output_are_mentioned_and_come_back(repo):
    repo.sh(
        "printf 'logs/\\nbin/\\n' >> .gitignore; mkdir -p logs/1 bin; echo weights | tee logs/1/model bin/a plan.log"
    )
    before = repo.files()
    result = repo.exec("git clean -qfdX")
    assert result.status == 0 and "LOST" not in result.err and "ignored files: bin, logs, plan.log" in result.err
    assert "3 ignored paths deleted" in repo.sssf("show", "last", "--markdown").out
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.files() == before


def test_a_key_in_git_s_folder_comes_back_and_stays_out_of_the_trace(repo):
    repo.write(".git/git-crypt/keys/default", "hunter2\n")
    for does in ("rm -r .git/git-crypt", "echo other > .git/git-crypt/keys/default"):
        assert repo.exec(does, "anyone").status == 4
        assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
        assert repo.read(".git/git-crypt/keys/default") == "hunter2\n"
        assert repo.sssf("runs", "--json").lines[0]["lost"] == 0
    assert not any(b"hunter2" in path.read_bytes() for path in repo.state.glob("trace.db*"))


def test_restore_names_what_it_did_not_hold(repo):
    repo.configure({"snapshot": {"max_ignored_mb": 0.1}, "agents": [{"name": "anyone"}]})
    repo.sh("printf 'node_modules/\\ndata/\\n' >> .gitignore; git commit -qam ignore; mkdir -p node_modules/p data")
    repo.sh("echo a > node_modules/p/i.js; echo small > data/small; head -c 2000000 /dev/urandom > data/large")
    repo.exec("rm -r node_modules", "anyone")
    said = repo.sssf("restore", "last", "--yes")
    assert said.status == 0 and "node_modules was not held" in said.err and "already" not in said.out
    assert repo.sssf("restore", "last", "node_modules/p/i.js", "--yes").status == 1
    repo.exec("rm -r data", "anyone", "--no-witness")
    for _ in range(2):
        said = repo.sssf("restore", "last", "--yes")
        assert said.status == 1 and "data/large" in said.err and "already" not in said.out
    assert repo.read("data/small") == "small\n" and repo.sssf("runs", "--json").lines[0]["lost"] == 1


def test_a_home_file_comes_back_by_its_name(repo, tmp_path):
    (tmp_path / "home/.zshrc").write_text("alias l=ls\n")
    repo.exec(": > ~/.zshrc")
    assert repo.sssf("restore", "last", tmp_path / "home/.zshrc", "--yes").status == 0
    assert (tmp_path / "home/.zshrc").read_text() == "alias l=ls\n"
    assert repo.sssf("runs", "--json").json["lost"] == 0


def test_a_restored_database_does_not_meet_a_later_log(repo):
    def sql(statements, ending="d.close()"):
        code = f"import os, sqlite3; d = sqlite3.connect('app.db', isolation_level=None); d.executescript({statements!r}); {ending}"
        return [sys.executable, "-c", code]

    repo.sh("echo 'app.db*' >> .gitignore; git commit -qam ignore")
    subprocess.run(sql("PRAGMA journal_mode = WAL; CREATE TABLE t (a); INSERT INTO t VALUES (1)"), cwd=repo.root)
    repo.exec("rm app.db")
    later = sql("PRAGMA journal_mode = WAL; CREATE TABLE other (b)", "os._exit(0)")
    subprocess.run(later, cwd=repo.root)
    assert "app.db is left as it is" in repo.sssf("restore", "last", "--yes").err
    assert repo.sssf("restore", "last", "app.db", "--yes").status == 0
    assert repo.query("SELECT a FROM t", database=repo.root / "app.db") == [(1,)]


@pytest.mark.quick
def test_a_failure_s_text_is_short_and_never_says_barred_from_nothing():
    lost = [
        Change(f"f{n}", (), Verdict(Rule.WRITES, False, ""), lost=True, outcome=Outcome.KEPT) for n in range(50_000)
    ]
    breach = Change("sssf.config.yaml", (), Verdict(Rule.PROTECTED, True, ""), outcome=Outcome.RESTORED)
    text = failure_text(Boundary("agent"), [breach, *lost], "")
    assert len(text.split("\n")) == 13 and "49,990 more" in text and "[]" not in text


def test_runs_starts_without_the_heavy_libraries(losing):
    imported = losing.sssf("runs", prefix=["env", "PYTHONPROFILEIMPORTTIME=1"]).err
    names = {line.rpartition("|")[2].strip().partition(".")[0] for line in imported.splitlines()}
    assert "sqlite3" in names and not names & {"pydantic", "yaml", "git", "sqlite_utils", "psutil", "textual", "rich"}
