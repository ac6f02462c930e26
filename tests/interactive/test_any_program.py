"""`sssf exec --tty` in a terminal window."""

import os

import pytest
from window import SWITCH, Window

from sssf.core.base.protocol.terminal import Cursor, Effect, StyledText
from support import SSSF


def hosting(repo, script, *flags, **more):
    return Window([SSSF, "exec", "--tty", "--writes", "lib/", *flags, "--", "bash", "-c", script], repo.root, **more)


def test_every_key_reaches_the_program_as_it_was_sent(repo):
    keys = "aé漢q?\t\r\x1b\r\x1bb\x03\x1a\x1f\x7f\x1b[13;2u\x1b[97;5:3u\x1b[1;5D\x1bOP\x1b[Z\x1b[200~x\r\x1cy\x1b[201~"
    script = r"stty raw -echo; printf '\e[?2004h\e[?1000;1006h\e[>7u'; cat > $OUT/keys"
    with hosting(repo, script, size=(140, 30)) as window:
        window.sees("keys → bash")
        window.until(lambda: window.frame.key_flags == 7)
        window.type(keys)
        window.click(4, 2)
        keys += "\x1b[<0;5;3M\x1b[<0;5;3m"
        window.until(lambda: repo.has("../keys") and len((repo.root / "../keys").read_bytes()) >= len(keys.encode()))

        window.press("\x1b[92;5u\x1b[92;5:3u", sees="keys → review")
        window.until(lambda: window.frame.key_flags == 1 and not window.frame.cursor)
        window.type("j")
        window.click(4, 2)
        window.sees("keys → bash")
        window.type("\x1b")
        window.until(lambda: repo.read("../keys").endswith("\x1b"))
        assert (repo.root / "../keys").read_bytes() == f"{keys}\x1b".encode()
        window.click(100, 15)
        window.sees("keys → review")


def test_the_program_s_looks_and_effects_reach_the_user_s_terminal(repo):
    script = r"""
        stty -echo; printf '\e]11;?\a'; read -rd $'\a' colour; echo "${colour#*;} $TERM ${TMUX:-no tmux}"
        printf '\e]2;my title\a\e]9;it is done\a\e]52;c;aGk=\a\e[31mred\e[0m漢 \e[5 q'
        trap 'echo; stty size' WINCH; while :; do sleep 0.1; done
    """
    with hosting(repo, script, colours=("#000000", "#fdf6e3"), env={"TMUX": "/x"}) as window:
        window.sees("rgb:fdfd/f6f6/e3e3 xterm-256color no tmux", "red漢")
        window.until(lambda: window.frame.cursor == Cursor(6, 1, 5) and window.frame.title == "sssf: my title")
        assert window.frame.rows[1][:2] == (StyledText("red", 3, ink=1), StyledText("漢", 2))
        assert {Effect("notify", "sssf: it is done"), Effect("copy", "hi")} <= set(window.effects)
        window.resize(100, 20)
        window.sees("19 100")
        window.resize(160, 20)
        window.sees("19 79", "Files (0)")
        window.press(f"{SWITCH}Z", sees="19 160")
        assert "Files" not in window.text


def test_on_a_small_screen_one_line_shows_a_breach_and_the_exit_is_reviewed(repo):
    repo.sh("echo mine >> notes/todo.md")
    with hosting(repo, "git checkout -q notes; touch lib/new; echo -n 'go on? '; read") as window:
        window.sees("go on?")
        window.until(lambda: all(words in window.lines[-1] for words in ("1 breach", "1 LOST", "notes/todo.md")))
        assert window.lines[:-1] == ["go on?", *[""] * 22]
        window.press("\r", sees="REVIEW")
        window.decide("R", sees="is back")
        window.decide("a", sees=": success")
        assert window.exit_status() == 0
    assert repo.read("notes/todo.md").endswith("mine\n") and repo.has("lib/new")


@pytest.mark.parametrize(("code", "status"), [(0, 0), (5, 1)])
def test_with_nothing_to_decide_it_leaves_at_once_with_the_last_words(repo, code, status):
    with hosting(repo, f"echo resume with 123; exit {code}") as window:
        assert window.exit_status() == status
        assert "resume with 123" in window.lines and window.frame.cursor and window.frame.key_flags == 0


def test_ctrl_z_does_not_wedge_it_and_a_remapped_key_switches(repo):
    repo.write("../home/sssf/keys.yaml", "switch: f9\n")
    with hosting(
        repo, "trap 'echo woken' CONT; trap 'echo quit' QUIT; echo ready; while :; do read -t 0.1; done"
    ) as window:
        window.sees("ready", "f9 review")
        window.press("\x1a", sees="^Zwoken")
        window.press(SWITCH, sees="quit")
        window.press("\x1b[20~", sees="keys → review")


def test_detaching_keeps_the_program_and_its_screen(repo):
    script = f"{SSSF} exec --tty -- bash -c 'read a; echo first $a; read b; echo $a and $b; read'; read; {SSSF} attach"
    with Window(["bash", "-c", script], repo.root) as window:
        window.sees("no hooks")
        window.press("one\r", sees="first one")
        window.press(f"{SWITCH}d", sees="the run goes on")
        window.press("\r", sees="first one")
        window.press("two\r", sees="one and two")


def test_without_a_terminal_or_the_emulator_it_says_what_to_do(repo):
    result = repo.sssf("exec", "--tty", "--", "cat")
    assert result.status == 2 and "there is none" in result.err
    repo.write("../missing/pyghostty/__init__.py", "raise ImportError('no wheel')")
    with hosting(repo, "true", env={"PYTHONPATH": f"{os.environ['OUT']}/missing"}, size=(200, 24)) as window:
        assert window.exit_status() == 2 and "(no wheel)" in window.text and "`sssf watch`" in window.text


def test_a_plain_exec_that_wanted_a_terminal_is_pointed_to_it(repo):
    assert "`sssf exec --tty -- stty size`" in repo.sssf("exec", "--", "stty", "size").err
    assert "--tty" not in repo.sssf("exec", "--", "sh", "-c", "echo not a tty").err
