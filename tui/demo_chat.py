"""The demo's scripted interactive agent. It runs the hooks that it is given, as Claude Code does. Run as a script."""

import json
import os
import secrets
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import Any

_HEALTH = """@route("/health")
def health():
    return 200, "ok"


def handle(path):"""
_PLAIN, _BOLD, _FAINT, _RED, _GREEN, _CYAN = (f"\x1b[{code}m" for code in (0, 1, 2, 31, 32, 36))


def show(mark: str, text: str, colour: str = "", seconds: float = 0.8) -> None:
    width = os.get_terminal_size().columns - 1
    lines = textwrap.wrap(text, width, initial_indent=mark, subsequent_indent=" " * len(mark))
    print(colour + "\n".join(lines) + _PLAIN, flush=True)
    time.sleep(seconds * float(os.environ.get("SSSF_DEMO_PACE", "1")))


class ScriptedAgent:
    def __init__(self, plugin: Path) -> None:
        self._hooks = json.loads((plugin / "hooks/hooks.json").read_text())["hooks"]
        self._turns = 0

    def hook(self, event: str, **fields: object) -> dict[str, Any]:
        command = self._hooks[event][0]["hooks"][0]["command"]
        payload = json.dumps({"hook_event_name": event, "cwd": os.getcwd(), **fields})
        answer = subprocess.run(command, shell=True, input=payload, capture_output=True, text=True).stdout
        return dict(json.loads(answer)["hookSpecificOutput"]) if answer else {}

    def hear(self, event: str, **fields: object) -> None:
        """A real agent hands these notes to its model."""
        if notes := self.hook(event, **fields).get("additionalContext"):
            show("  told: ", notes, _FAINT)

    def call(self, tool: str, subject: str, arguments: dict[str, str], command: list[str]) -> None:
        call = {"tool_name": tool, "tool_use_id": secrets.token_hex(4), "tool_input": arguments}
        show("● ", f"{tool}({subject})", _BOLD)
        if refusal := self.hook("PreToolUse", **call).get("permissionDecisionReason"):
            show("  └ ", refusal, _RED)
        else:
            subprocess.run(command, check=False)
            self.hook("PostToolUse", **call)
            show("  └ ", "Done", _GREEN)
        self.hear("PostToolBatch")

    def edit(self, path: str, old: str, new: str) -> None:
        text = Path(path).read_text().replace(old, new)
        writing = ["sh", "-c", 'printf %s "$1" > "$2"', "sh", text, path]
        self.call("Edit", path, {"file_path": os.path.abspath(path)}, writing)

    def shell(self, command: str) -> None:
        self.call("Bash", command, {"command": command}, ["sh", "-c", command])

    def answer(self, prompt: str) -> None:
        print()
        self.hear("UserPromptSubmit", prompt=prompt)
        self._turns += 1
        if self._turns == 1:
            self.edit("src/app.py", "def handle(path):", _HEALTH)
            self.edit("README.md", "A shop.", "A shop, with /health.")
            self.shell("git checkout --quiet tests/")
            show("● ", "I added /health, and tidied up some stray changes in tests/.", seconds=0)
        elif self._turns == 2:
            self.edit("src/app.py", '(404, "Not found")', '(404, f"Not found: {path}")')
            show("● ", "The 404 now names its path.", seconds=0)
        else:
            show("● ", "I am only a script, and that was all of it. Ctrl+D leaves.", seconds=0)
        self.hook("Stop")


def main(plugin: Path) -> None:
    agent = ScriptedAgent(plugin)
    agent.hook("SessionStart")
    show("", "A scripted agent, standing in for Claude Code, Codex or pi.", _BOLD, 0)
    show("", "Its prompts are typed for you: press Enter. Ctrl+D on an empty line leaves.", _FAINT, 0)
    suggestions = ["add a health endpoint", "make the 404 name its path"]
    while True:
        # Shown as part of the prompt, since a Python built with libedit cannot fill in a line for editing.
        suggestion = suggestions.pop(0) if suggestions else ""
        try:
            agent.answer(suggestion + input(f"\n{_CYAN}> {_PLAIN}{suggestion}"))
        except (EOFError, KeyboardInterrupt):
            return


if __name__ == "__main__":
    main(Path(sys.argv[sys.argv.index("--plugin-dir") + 1]))
