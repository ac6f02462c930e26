"""alias claude='sssf claude'"""

import shlex
import shutil

import pytest
from stand_in_cli import arguments, install
from window import SWITCH, Window

from support import SSSF

SLOW_APP = """
import sys, time
sys.addaudithook(lambda event, about: event == "import" and about[0] == "sssf.tui.app" and time.sleep(2))
"""


def with_a_slow_app(repo, script):
    repo.write("../slow/sitecustomize.py", SLOW_APP)
    return install(repo, script) | {"PYTHONPATH": str(repo.root.parent / "slow"), "COLUMNS": "", "LINES": ""}


@pytest.mark.parametrize(
    ("typed", "passed_on", "may_write"),
    [
        ("--writes lib/ notes/ -p 'fix it'", "-p 'fix it'", "lib/, notes/"),
        ("--writes lib/ 'fix it' --timeout 1 -p", "'fix it' --timeout 1 -p", "lib/"),
        ("--writes lib/ README -- --json -- x", "--json -- x", "lib/, README"),
        ("--agent coder --agent theirs --config a=b", "--agent theirs --config a=b", "lib/"),
        ("--agent=coder --config=a=b", "--config=a=b", "lib/"),
    ],
)
def test_what_is_not_ours_is_passed_on(repo, typed, passed_on, may_write):
    result = repo.sssf("claude", *shlex.split(typed), env=install(repo, "hook UserPromptSubmit prompt=p"))
    assert (result.status, result.err, arguments(repo)[2:]) == (0, "", shlex.split(passed_on))
    assert f"you may write: {may_write}." in repo.read("../told")


def test_print_mode_passes_on_its_streams_and_its_status_unless_ours_outranks_it(repo):
    env = install(repo, 'cat; echo complaint >&2; eval "${!#}"')
    result = repo.sssf("claude", "-p", "exit 7", stdin=b"piped\x1b", env=env)
    assert (result.status, result.out, result.err) == (7, "piped\x1b", "complaint\n")
    assert repo.sssf("wait", "last").status == 7
    assert repo.sssf("claude", "-p", "kill $$", env=env).status == 143
    result = repo.sssf("claude", "-p", "echo x > exam/grade.py; exit 7", env=env)
    assert result.status == 3 and "exam/grade.py" in result.err and repo.git("status", "--porcelain") == ""


def test_a_chore_just_runs(repo):
    result = repo.sssf("codex", "--writes", "lib/", "login", env=install(repo, "exit 5", "codex"))
    assert (result.status, result.err, arguments(repo)) == (5, "", ["login"])
    assert repo.sssf("runs", "--json").lines == []


def test_where_it_cannot_guard_it_says_so_and_starts_unless_there_is_a_boundary(repo):
    env = install(repo, "exit 5")
    assert repo.sssf("claude", "--bg", "go", env=env).status == 2
    repo.configure("checks: {test: 'true'}")
    assert repo.sssf("claude", "--writes", "lib/", "--bg", "go", env=env).status == 2
    assert not repo.has("../arguments")
    for typed, variables in ((["--bg", "go"], {}), (["-p", "go"], {"SSSF_STATE_DIR": str(repo.root / "state")})):
        result = repo.sssf("claude", *typed, env=env | variables)
        assert (result.status, arguments(repo)) == (5, typed)
        assert result.err.startswith("sssf: claude starts unguarded: ") and result.err.count("\n") == 1


def test_a_flag_of_ours_that_is_refused_is_left_out(repo):
    env = install(repo, '[ $1 = --plugin-dir ] && { echo "--plugin-dir is disabled" >&2; exit 1; }; echo answer')
    result = repo.sssf("claude", "-p", "go", env=env)
    assert (result.status, result.out) == (0, "answer\n") and "refuses --plugin-dir" in result.err


def test_a_run_is_named_for_its_first_prompt_without_its_secrets(repo):
    token = "ghp_" + "a1B2" * 9
    env = install(repo, f"hook UserPromptSubmit $'prompt=Use {token}\\nand more'; hook UserPromptSubmit prompt=Next")
    title = repo.sssf("claude", "--json", "--model", "opus", env=env).json["title"]
    assert title.startswith("Use ") and token not in title and "more" not in title
    assert title in repo.sssf("runs").out and title in repo.sssf("show", "last", "--markdown").out
    assert repo.sssf("claude", "--json", "--title", "Mine", env=env).json["title"] == "Mine"


def talking(repo, script, *flags):
    return Window([SSSF, "claude", *flags], repo.root, size=(160, 30), env=install(repo, script))


def test_leaving_with_nothing_to_decide_takes_no_key(repo):
    with talking(repo, "hook UserPromptSubmit prompt=p; call 'echo x > lib/new.py'; hook Stop; read; exit 9") as window:
        window.sees("A lib/new.py", " IDLE ")
        window.type("\r")
        assert window.exit_status() == 9 and "it changed lib/new.py" in window.text
    assert repo.has("lib/new.py")


@pytest.mark.parametrize(("path", "status"), [("lib/new.py", 0), ("exam/new.py", 3)])
def test_stopping_is_no_failure_unless_it_rolls_back(repo, path, status):
    with talking(repo, f"hook UserPromptSubmit prompt=p; call 'echo x > {path}'; read") as window:
        window.sees(path, " WORKING ")
        repo.sssf("stop", "last")
        assert window.exit_status() == status == repo.sssf("wait", "last").status
    assert repo.has(path) == (status == 0)


def test_what_is_piped_in_reaches_a_conversation(repo):
    env = install(repo, "read piped; read typed < /dev/tty; echo $piped $typed > lib/both")
    with Window(["sh", "-c", f"echo one | {SSSF} claude"], repo.root, size=(160, 30), env=env) as window:
        window.sees("may write")
        window.type("two\r")
        assert window.exit_status() == 0 and repo.read("lib/both") == "one two\n"


def test_a_note_is_kept_until_a_request_has_carried_it(repo):
    script = """hook UserPromptSubmit prompt=p; call 'echo x > exam/new.py'; hook Stop; await go; : > $OUT/told
    for _ in 1 2; do hook UserPromptSubmit prompt=p; done; hook Stop; hook UserPromptSubmit prompt=p; echo over; read"""
    with talking(repo, script) as window:
        window.sees("BREACH", " IDLE ")
        window.type(SWITCH)
        window.decide("R", sees="Reverted exam/new.py")
        repo.write("../go", "")
        window.sees("over")
    assert ["exam/new.py" in line for line in repo.read("../told").splitlines()] == [True, True, False, False]


def test_a_question_stays_open_while_a_subagent_works(repo):
    script = """hook UserPromptSubmit prompt=p; hook PreToolUse; hook PermissionRequest
    hook PreToolUse agent_id=a tool_use_id=2; hook PostToolBatch agent_id=a; echo heard; read"""
    with talking(repo, script) as window:
        window.sees("heard", " ASKING ")


def test_esc_ends_a_turn_that_no_prompt_began(repo):
    entry = """'{"type":"user","message":{"content":[{"text":"[Request interrupted by user]"}]}}'"""
    script = f"hook PreToolUse transcript_path=$OUT/t; read; echo {entry} > $OUT/t; read"
    with talking(repo, script) as window:
        window.sees(" WORKING ", "hooks live")
        window.press("\r", sees=" IDLE ")


def test_a_git_that_is_too_old_is_named(repo):
    script = f'[ "${{!#}}" = version ] && echo git version 2.25.1 || exec {shutil.which("git")} "$@"'
    env = install(repo, script, "git")
    assert "needs git 2.30 or later" in repo.sssf("exec", "--", "true", env=env).err
    assert "needs git 2.30 or later" in repo.sssf("doctor", env=env | {"PATH": f"{repo.root.parent}/bin"}).out


def test_an_agent_that_uses_the_alias_is_held_by_its_own_run(repo):
    result = repo.exec(f"{SSSF} claude -p go", env=install(repo, "echo x > top"))
    assert "starts as part of run" in result.err and result.outcomes == {"top": "removed"}


@pytest.mark.parametrize(("size", "pane"), [((80, 24), "23 80"), ((119, 30), "29 119"), ((161, 40), "39 79")])
def test_a_cli_that_starts_before_the_app_has_the_pane_s_size_and_a_prompt_answer(repo, size, pane):
    script = r"""
        stty -echo; first=$(stty size); printf '\e]11;?\a'; read -t 1 -rd $'\a' colour
        echo "$first, $(stty size), ${colour#*;}."; read
    """
    env = with_a_slow_app(repo, script)
    with Window([SSSF, "claude"], repo.root, size, ("#000000", "#fdf6e3"), env) as window:
        window.sees(f"{pane}, {pane}, rgb:fdfd/f6f6/e3e3.")


def test_a_cli_is_ended_before_it_has_drawn_if_the_app_cannot_open(repo):
    env = with_a_slow_app(repo, "touch $OUT/began; echo drawn; touch $OUT/worked") | {"SSSF_THEME": "none"}
    with Window([SSSF, "claude", "--writes", "lib/", "go"], repo.root, env=env) as window:
        assert window.exit_status() == 2 and "SSSF_THEME" in window.text
    assert repo.has("../began") and not repo.has("../worked")


def test_a_cli_that_ends_before_the_app_has_opened_passes_on_its_status(repo):
    with Window([SSSF, "claude"], repo.root, env=with_a_slow_app(repo, "exit 7")) as window:
        assert window.exit_status() == 7


def test_what_is_typed_before_the_app_has_opened_goes_to_the_cli_and_not_to_the_review(repo):
    with Window(
        [SSSF, "claude"], repo.root, env=with_a_slow_app(repo, 'read -r line; echo "got $line."; read')
    ) as window:
        window.type("quit and Detach é\r")
        window.sees("got quit and Detach é.")
