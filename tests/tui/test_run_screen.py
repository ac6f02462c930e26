"""The run screen, against real repositories and real subprocesses."""

import asyncio

import pytest
from driving import HOLD, executing, go, in_workflow, running

from sssf.core.base.protocol.commands import ChangeRef, RevertHunk
from sssf.core.base.protocol.requests import AgentChoice, Watch
from sssf.tui.screens.run import seen
from sssf.tui.widgets import footer
from support import is_running, reply, scripted

BREACH = "echo x > lib/new.py; echo pass > exam/grade.py"
STEP = {"name": "build", "agent": "builder", "output": "build"}
TWO_HUNKS = "sed -i 's/^line 2$/first/; s/^line 29$/second/' lib/cart.py"


def decisions(repo):
    return repo.query("SELECT action, path, actor FROM decisions")


async def test_a_revert_does_not_say_that_all_is_back_while_some_is_lost(repo):
    repo.sh("echo mine >> exam/grade.py; echo 'FEE = price * 2' >> lib/tax.py")
    async with executing(repo, "git checkout -q exam lib") as ui:
        await ui.sees("REVIEW", "2 LOST")
        await ui.press("R", sees="Reverted exam/grade.py. Still LOST: 1 other path.")
        assert ui.app.screen.status.news.level == "warning"


async def test_the_reason_to_look_first_follows_what_is_mended(repo):
    repo.sh("seq 20 > ~/a; seq 30 50 > ~/b")
    async with executing(repo, "rm ~/a ~/b", size=(240, 40)) as ui:
        home = repo.sh("echo ~").strip()
        await ui.sees("REVIEW", "look first: the agent destroyed 2 paths")
        await ui.press("r", sees=f"look first: the agent destroyed {home}/b,")
        await ui.press("j", "w")
        await ui.misses("look first")


async def test_output_that_came_while_its_pane_was_hidden_has_the_full_width(repo):
    repo.sh("git init -q --bare ../up; git remote add origin ../up; git push -q origin main")
    script = "echo pass > exam/grade.py; git commit -qam cheat; git push -q origin main"
    async with executing(repo, script, "author", size=(120, 22)) as ui:
        await ui.sees("REVIEW", "R reverts them all")
        await ui.press("R", sees="! .git/refs/remotes/origin/main (pushed) was not restored")


async def test_a_revert_is_not_advised_again_once_it_has_failed(repo):
    repo.sh("git init -q --bare ../up; git remote add origin ../up; git push -q origin main")
    script = "echo pass > exam/grade.py; git commit -qam cheat; git push -q origin main"
    async with executing(repo, script, "author") as ui:
        await ui.sees("REVIEW", "R reverts them all")
        await ui.press("R", sees="cannot take back a push")
        ui.app.screen.status.news = None
        await ui.press("b", sees="1 breach could not be reverted")


async def test_revert_undo_and_redo_while_the_agent_runs_then_approve(repo):
    repo.sh("echo mine >> exam/grade.py")
    async with executing(repo, f"echo hello; echo x > lib/new.py; {HOLD}; git checkout -q exam; {HOLD}") as ui:
        await ui.sees("RUNNING", "coder may write lib/", "A lib/new.py", "hello")
        go(repo)
        await ui.sees("BREACH", "LOST", "1 breach", "▌A lib/new.py")
        await ui.until(lambda: repo.query("SELECT outcome FROM changes") == [("open",)])
        await ui.press("a", sees="the agent is still running")
        await ui.press("b", sees="- mine")
        await ui.press("r", sees="What was lost is back")
        assert repo.read("exam/grade.py") == "assert False\nmine\n"
        await ui.press("u", sees="Undid")
        assert repo.read("exam/grade.py") == "assert False\n"
        go(repo)
        await ui.sees("REVIEW")
        await ui.press("a", sees="revert or waive 1 breach first")
        await ui.press("U", sees="restored M")
        await ui.press("a", sees="SUCCESS")
        await ui.press("escape", sees="whole run")
        await ui.press("q")
    assert ui.status == 0 and repo.has("lib/new.py") and "mine" in repo.read("exam/grade.py")
    assert [action for action, _, _ in decisions(repo)] == ["revert", "undo", "redo", "approve"]
    assert repo.sssf("breaches", "--json").lines[0]["paths"][0]["outcome"] == "restored"


async def test_waive_holds_for_what_was_seen_and_never_for_a_forbidden_path(repo):
    async with executing(repo, f"touch a.vault; echo 1 > top; {HOLD}; echo 2 > top") as ui:
        await ui.sees("2 breaches", "A a.vault", "A top")
        await ui.press("g", "w", sees="nobody can waive")
        await ui.press("j", "w", sees="waived   A top")
        go(repo)
        await ui.sees("REVIEW", "2 breaches", "+ 2")
        await ui.press("G", "w", sees="1 breach")
        await ui.press("R", sees="removed  A a.vault")
        await ui.press("a", sees="SUCCESS")
    assert ui.status == 0 and repo.read("top") == "2\n" and ("waive", "top", "op@example.com") in decisions(repo)


@pytest.mark.parametrize("key", ["f", "q"])
async def test_failing_or_quitting_asks_ends_the_tree_and_rolls_back(repo, key):
    async with executing(repo, f"setsid sleep 100 & echo $! > $OUT/pid; {BREACH}; wait") as ui:
        await ui.sees("BREACH")
        await ui.press(key, sees="y  yes")
        await ui.press("n", sees="RUNNING")
        assert is_running(repo.read("../pid"))
        await ui.press(key, "y")
        await ui.ends()
    assert ui.status == 3 and not is_running(repo.read("../pid"))
    assert repo.git("status", "--porcelain") == "?? lib/new.py\n"


async def test_revert_all(repo):
    before = repo.everything()
    async with executing(repo, f"{BREACH}; touch x.log; git add -A; git commit -qm x; exit 1") as ui:
        await ui.sees("REVIEW", "bash exited 1")
        await ui.press("X", "y", sees="Reverted")
        assert repo.everything() == before
        await ui.press("a", sees="cannot be approved")
        await ui.press("f", "y", sees="FAIL")


async def test_pause_freezes_detached_children_and_the_timeout(repo):
    script = f"setsid bash -c 'while :; do echo . >> $OUT/ticks; sleep 0.01; done' & sleep 0.1; echo started; {HOLD}"
    async with executing(repo, script, timeout_seconds=4) as ui:
        await ui.sees("\n started\n")
        await ui.press("p", sees="PAUSED")
        ticks = repo.read("../ticks")
        await asyncio.sleep(4.2)
        assert repo.read("../ticks") == ticks
        go(repo)
        await ui.press("p", sees="Ready for you")


async def test_on_breach_pause_freezes_and_asks(repo):
    async with executing(repo, f"{BREACH}; {HOLD}", on_breach="pause") as ui:
        await ui.sees("PAUSED", "Paused at a breach")
        go(repo)
        await ui.press("R", sees="restored")
        assert repo.has("../go")
        await ui.press("p", sees="Ready for you")


async def test_without_the_witness_an_edit_can_be_claimed(repo):
    async with executing(repo, f"{HOLD}; echo agent > notes/todo.md", witness=False) as ui:
        await ui.sees("RUNNING")
        repo.write("notes/todo.md", "my own\n")
        await ui.sees("BREACH", "+ my own")
        await ui.press("m", sees="as your own edit")
        go(repo)
        await ui.sees("REVIEW", "- my own")
        await ui.press("f", "y", sees="FAIL")
    assert repo.read("notes/todo.md") == "my own\n" and ("mine", "notes/todo.md", "op@example.com") in decisions(repo)


async def test_the_user_s_own_commit_can_be_theirs(repo):
    async with executing(repo, HOLD, witness=False) as ui:
        await ui.sees("RUNNING")
        repo.git("commit", "-q", "--allow-empty", "-m", "by hand")
        await ui.sees("BREACH", "main moved from")
        await ui.press("m", sees="as your own edit")
        go(repo)
        await ui.sees("REVIEW")
        await ui.press("f", "y", sees="FAIL")
    assert (ui.status, repo.git("log", "-1", "--format=%s")) == (1, "by hand\n")


async def test_an_edit_through_the_editor_key_is_the_operator_s(repo, monkeypatch):
    monkeypatch.setenv("EDITOR", "sed -i 's/^line 15$/operator/'")
    async with executing(repo, TWO_HUNKS, "reader") as ui:
        await ui.sees("REVIEW", "+ first")
        await ui.press("e")
        await ui.until(lambda: decisions(repo))
        await ui.press("R", sees="Reverted")
    text = repo.read("lib/cart.py")
    assert "operator" in text and "first" not in text


async def test_a_hunk_revert_is_exact_and_never_stale(repo):
    def content(first, last):
        return first + b"\r\n" + b"caf\xe9\r\n" * 20 + last

    repo.write("lib/odd", content(b"a", b"z"))
    repo.write("../new", content(b"A", b"Z"))
    path = repo.root / "lib/odd"
    async with executing(repo, "cp $OUT/new lib/odd") as ui:
        await ui.sees("REVIEW", "caf\\xe9␍", "no newline")
        await ui.press("n", "n", "N", "n", sees="revert hunk")
        drawn = ui.app.screen.browser.panel.view.document
        await ui.press("r", sees="Reverted one hunk")
        assert path.read_bytes() == content(b"A", b"z")
        ui.app.screen.commands.send(RevertHunk(ChangeRef.of(drawn.change), tuple(drawn.hunks[0])))
        await ui.sees("changed after it was drawn")
        await ui.press("u", sees="Undid")
        assert path.read_bytes() == content(b"A", b"Z")
        await ui.press("U", sees="Redid")
        assert path.read_bytes() == content(b"A", b"z")


async def test_ways_of_looking_at_a_diff(repo):
    async with executing(repo, f"{TWO_HUNKS}; echo '{'x' * 150}TAIL' >> lib/cart.py; touch top", size=(120, 30)) as ui:
        await ui.sees("REVIEW", "Files (2)")
        await ui.press("B", sees="Files (1) · breaches only")
        await ui.press("escape", "slash")
        await ui.enter("CART", sees="Files (1) · /cart")
        await ui.sees("+ first")
        assert "line 10" not in ui.text
        await ui.press("plus", sees="line 10")
        await ui.press("minus")
        await ui.misses("line 10")
        await ui.press("s")
        await ui.until(lambda: any("- line 2 " in line and "+ first" in line for line in ui.text.split("\n")))
        await ui.press("s", "enter", "slash")
        await ui.enter("line 2")
        await ui.press("full_stop")
        assert ui.app.screen.browser.panel.view.current.text == b"line 26\n"
        await ui.press("z")
        await ui.misses("Output")
        await ui.press("right", "right", "right", "right", sees="TAIL")
        await ui.press("left", "left", "left", "left", "z", sees="Output")
        await ui.press("tab")
        assert ui.app.screen.feed.has_focus
        await ui.press("shift+tab", "g", "pagedown")
        assert ui.app.screen.browser.panel.view.cursor > 10
        await ui.press("pageup", "j", "k")
        assert ui.app.screen.browser.panel.view.cursor == 0


async def test_secrets_binaries_modes_and_links_are_put_in_words(repo):
    script = r"echo KEY=hunter2 > .env; printf '\0\1' > lib/a.bin; chmod 755 lib/cart.py; ln -s cart.py lib/link"
    async with executing(repo, script.replace("hunter2", "hunter$((1+1))")) as ui:
        await ui.sees("REVIEW", "may hold secrets")
        assert "hunter2" not in ui.text
        await ui.press("M", sees="KEY=hunter2")
        await ui.press("j", sees="Binary file: 2 bytes")
        await ui.press("j", sees="to 755")
        await ui.press("j", sees="The symlink points to cart.py")


async def test_hostile_text_is_shown_as_text(repo):
    script = r"printf '[/b]\033[2J\342\200\256宽\n' | tee 'lib/[id]宽[red]'$'\033'"
    async with executing(repo, script) as ui:
        await ui.sees("REVIEW", "A lib/[id]宽[red]␛", "+ [/b]␛[2J<U+202E>宽", "\n [/b]␛[2J<U+202E>宽")
        await ui.press("r", sees="Reverted lib/[id]宽[red]␛")
        assert "\x1b" not in ui.text


async def test_thousands_of_files_fold_and_the_view_stays_put(repo):
    async with executing(
        repo, f"mkdir lib/gen; cd lib/gen; seq -w 2000 | xargs touch; cd ../..; {HOLD}; touch a b c"
    ) as ui:
        await ui.sees("lib/gen/", "2,000 files")
        await ui.press("g", "enter", sees="▾ lib/gen/")
        await ui.press("pagedown", "pagedown", "k", "k")
        await ui.sees("Added an empty file")
        rows = [line[:40] for line in ui.text.split("\n")[3:20]]
        go(repo)
        await ui.sees("REVIEW", "Files (2,003)")
        assert [line[:40] for line in ui.text.split("\n")[3:20]] == rows
        await ui.press("g", "j", "j", "j", "r", sees="Reverted 2,000 paths")
    assert not repo.has("lib/gen")


async def test_comments_go_back_for_another_round_under_the_same_snapshot(repo):
    build = f'echo "$PROMPT" > $OUT/prompt; echo round $SSSF_ATTEMPT >> lib/tax.py\n{reply(summary="Did it", changed_files=["lib/tax.py"])}'
    repo.configure(
        {
            "agents": [
                {"name": "planner", "writes": ["."], **scripted("touch plan\n" + reply())},
                {"name": "builder", **scripted(build)},
            ]
        }
    )
    async with in_workflow(repo, "plan_build") as ui:
        await ui.sees("REVIEW", "● plan", "○ commit")
        await ui.press("a")
        await ui.sees("✓ plan", "✓ diff_matches_claims", "summary: Did it", "+ round 1")
        await ui.press("t", sees="A plan")
        await ui.press("t")
        await ui.misses("A plan")
        await ui.press("c")
        await ui.enter("whole", sees="Send 1 comment back")
        await ui.press("n", "n", "c")
        await ui.enter("why", sees="Send 2 comments back")
        await ui.press("n", "C")
        await ui.sees("+ round 1", "+ round 2", "Ready for you")
        await ui.press("a", sees="committed")
    assert "lib/tax.py\nwhole" in repo.read("../prompt") and "lib/tax.py:2\n> round 1\nwhy" in repo.read("../prompt")


async def test_watch_starts_a_new_baseline_and_never_reverts_on_quit(repo):
    async with running(Watch(agent=AgentChoice(name="coder"), folder=str(repo.root))) as ui:
        await ui.sees("WATCHING")
        repo.write("lib/new.py", "one\n")
        # The diff is read from the file, so it can show more than the run has yet judged.
        await ui.until(lambda: [change.file.new.size for change in ui.app.handle.state.changes] == [4])
        await ui.press("a", sees="watch_2")
        repo.write("lib/new.py", "two\n")
        await ui.sees("- one")
        repo.write("top", "x")
        await ui.sees("BREACH")
        await ui.press("q", sees="Nothing is reverted")
        await ui.press("y")
        await ui.ends()
    assert ui.status == 3 and repo.has("top")
    assert repo.sssf("breaches", "--json").lines[0]["paths"][0]["outcome"] == "kept"


async def test_a_key_for_a_row_that_has_gone_does_not_hit_the_one_that_took_its_place(repo, monkeypatch):
    monkeypatch.setattr(seen, "REACTION", 1000)
    monkeypatch.setattr(seen, "_GLIMPSE", 0)
    async with executing(repo, f"touch a.tmp; {HOLD}; chmod +x exam/grade.py; {HOLD}; rm a.tmp; sleep 100") as ui:
        await ui.sees("▌ BREACH  A a.tmp")
        go(repo)
        await ui.sees("M exam/grade.py")
        go(repo)
        await ui.sees("▌ BREACH  M exam/grade.py")
        await ui.pilot.press("w")
        await ui.sees("only just moved under the cursor")
        assert not decisions(repo)
        await ui.pilot.press("g")
        await ui.press("w", sees="Waived exam/grade.py")


async def test_a_refusal_is_not_wiped_by_the_alarm_for_a_breach(repo, monkeypatch):
    monkeypatch.setattr(footer, "TIME_TO_READ", 1000)
    async with executing(repo, f"{HOLD}; echo pass > exam/grade.py; {HOLD}") as ui:
        await ui.sees("RUNNING")
        alerts = []
        monkeypatch.setattr(ui.app, "alert", alerts.append)
        await ui.press("a", sees="Refused: the agent is still running")
        go(repo)
        await ui.until(lambda: "Breach: exam/grade.py" in alerts)
        await ui.pilot.pause()
        assert "Refused: the agent is still running" in ui.text


async def test_a_refusal_gives_way_to_a_breach_once_it_can_have_been_read(repo):
    async with executing(repo, f"{HOLD}; echo pass > exam/grade.py; {HOLD}") as ui:
        await ui.sees("RUNNING")
        await ui.press("a", sees="Refused: the agent is still running")
        go(repo)
        await ui.sees("R reverts it")


async def test_a_file_that_the_filter_has_always_hidden_is_not_approved(repo):
    async with executing(repo, f"touch lib/one.py; {HOLD}; touch lib/two.py") as ui:
        await ui.sees("A lib/one.py")
        await ui.press("slash")
        await ui.enter("one", sees="/one")
        go(repo)
        await ui.sees("REVIEW")
        await ui.press("a", sees="lib/two.py has not been listed")
        await ui.press("escape", sees="A lib/two.py")
        await ui.press("a", sees="SUCCESS")


@pytest.mark.parametrize("size", [(50, 20), (200, 50)])
async def test_a_loss_is_loud_at_any_width_until_it_is_said_to_be_meant(repo, size):
    repo.sh("echo mine | tee lib/one.py > lib/two.py")
    async with executing(repo, "rm lib/one.py lib/two.py", size=size) as ui:
        await ui.sees("REVIEW", "2 LOST", "LOST  D lib/one.py", "LOST  D lib/two.py")
        await ui.press("g", "w", sees="as meant")
        await ui.press("a", sees="Summary")
        await ui.sees("1 LOST", "D lib/two.py   LOST")
        assert "✓" not in ui.text and "kept" not in ui.text


async def test_the_summary_of_a_failed_phase_gives_its_reason_and_one_word_for_a_loss(repo):
    repo.sh("echo mine > lib/one.py")
    async with executing(repo, "rm lib/one.py; exit 7") as ui:
        await ui.sees("REVIEW")
        await ui.press("f", "y")
        await ui.sees("Summary", "bash exited 7", "D lib/one.py   LOST")
        assert "REVERTED" not in ui.text


async def test_on_a_small_screen_the_envelope_is_shown_once_and_the_diff_gets_the_room(repo):
    build = "echo thinking; seq 40 > lib/tax.py\n" + reply(summary="Did it", changed_files=["lib/tax.py"])
    repo.configure({"agents": [{"name": "builder", **scripted(build)}], "workflows": {"one": [STEP]}})
    async with in_workflow(repo, "one", size=(80, 24)) as ui:
        await ui.sees("summary: Did it", "10 + 10")
        await ui.pilot.resize_terminal(120, 40)
        await ui.sees("thinking")
        assert '"status"' not in ui.text


async def test_the_mouse_help_palette_and_history_key(repo):
    async with executing(repo, BREACH) as ui:
        await ui.sees("REVIEW")
        await ui.click("A lib/new.py")
        await ui.sees("+ x")
        await ui.click("all breaches")
        await ui.sees("restored")
        await ui.press("question_mark", sees="Revert every breach")
        await ui.press("escape", "h")
        await ui.sees("Breaches (1)", "+ pass", "decided by op@example.com")
        await ui.press("q", "ctrl+p")
        await ui.enter("approve the", sees="SUCCESS")


async def test_keys_can_be_remapped_and_a_theme_is_remembered(repo):
    repo.write("../home/sssf/keys.yaml", "revert_breaches: [x]\n")
    repo.write("../home/sssf/themes/mine.yaml", 'dark: false\nbreach: "#123456"\n')
    async with executing(repo, BREACH) as ui:
        await ui.sees("REVIEW", "x all breaches", "x reverts it")
        await ui.press("R", "T")
        await ui.enter("mine")
        assert repo.read("exam/grade.py") == "pass\n" and "#123456" in ui.app.export_screenshot()
        await ui.press("x", sees="restored")
    async with executing(repo, "true") as ui:
        assert (ui.app.palette.name, ui.app.palette.dark) == ("mine", False)
