import shlex

import pytest

from sssf.core.base.model.command_line import CommandLine, Use


def line(text):
    return CommandLine(shlex.split(text))


@pytest.mark.parametrize(
    ("text", "use", "prompt"),
    [
        ("claude", Use.CONVERSATION, ""),
        ("claude --model opus 'update the docs'", Use.CONVERSATION, "update the docs"),
        ("claude --append-system-prompt 'be brief' --allowedTools Edit 'Bash(git log)'", Use.CONVERSATION, ""),
        ("claude --max-turns 3 -p 'explain this'", Use.PRINT, "explain this"),
        ("claude --name mcp", Use.CONVERSATION, ""),
        ("claude -- -p", Use.CONVERSATION, "-p"),
        ("claude --verbose mcp add x -- npx -p y", Use.CHORE, None),
        ("claude --version", Use.CHORE, None),
        ("claude --bg 'fix it'", Use.ELSEWHERE, None),
        ("codex -m gpt-5.5 -s workspace-write -a never", Use.CONVERSATION, ""),
        ("codex -p work fix", Use.CONVERSATION, "fix"),
        ("codex -c a=b login", Use.CHORE, None),
        ("codex --search exec --json 'fix it'", Use.PRINT, "fix it"),
        ("codex exec login", Use.PRINT, "login"),
        ("codex resume 0199 'go on'", Use.CONVERSATION, "go on"),
        ("codex e resume --last 'go on'", Use.PRINT, "go on"),
        ("pi --mode json hello", Use.PRINT, "hello"),
        ("pi --mode text -r hello", Use.CONVERSATION, "hello"),
        ("pi install npm:x", Use.CHORE, None),
    ],
)
def test_what_it_means(text, use, prompt):
    assert line(text).use is use and prompt in (None, line(text).prompt)
    assert line(text).without_folder() == tuple(shlex.split(text))


@pytest.mark.parametrize(
    ("text", "prints", "again"),
    [
        ("claude --model opus -c 'add it' --permission-mode=plan", False, "claude --model opus --permission-mode=plan"),
        ("claude --dangerously-skip-permissions hi -r old", True, "claude --dangerously-skip-permissions -p"),
        ("codex -m gpt-5.5 resume old -s read-only -a never", False, "codex -m gpt-5.5 -s read-only -a never"),
        ("codex -m m exec --json 'add it'", False, "codex -m m exec --json"),
        ("codex -a never", True, "codex -a never exec"),
        ("pi --thinking high --session old one two", False, "pi --thinking high"),
    ],
)
def test_going_on_keeps_the_flags(text, prints, again):
    resume = {"claude": "--resume", "codex": "resume", "pi": "--session"}[text.split()[0]]
    assert shlex.join(line(text).going_on("ID", "mend", prints)) == f"{again} {resume} ID -- mend"


def test_codex_may_be_sent_to_another_folder():
    assert line("codex -C ../x -m m").folder == "../x"
    assert line("codex --cd=../x -m m").without_folder() == ("codex", "-m", "m")
