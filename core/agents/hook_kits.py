"""Adding our hooks to one launch of each CLI, without touching any file of the user's."""

import hashlib
import json
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from sssf.core.agents.codex import toml_string
from sssf.core.agents.hook_events import HookEvent, HookKind
from sssf.core.agents.transcript import Transcript

FOLDER_VARIABLE = "SSSF_HOOK_FOLDER"
SOCKET_NAME = "socket"
# Long, since a hook that times out lets the edit through, and a paused agent's clock runs on.
_TIMEOUT_SECONDS = 3600
# Perl complains of a locale that is not installed.
_WITHOUT_A_LOCALE = "/usr/bin/env LC_ALL=C "


def relays() -> list[list[str]]:
    """The commands that can relay a hook here, the quickest first. Neither heeds the user's variables."""
    here = Path(__file__).parent
    in_python = [sys.executable, "-IS", str(here / "relay.py")]
    in_perl = [*_WITHOUT_A_LOCALE.split(), "/usr/bin/perl", "-T", "-C0", str(here / "relay.pl")]
    return [in_perl, in_python] if sys.platform == "linux" and shutil.which("/usr/bin/perl") else [in_python]


class HookKit:
    """`folder` is private to the launch, and holds the socket. A kit may write further files there."""

    # The hooks whose answer can carry a note to the model. Later ones are better, since their notes are fresher.
    carries_notes: ClassVar[frozenset[HookKind]] = frozenset((HookKind.PROMPT, HookKind.AFTER_CALLS))
    # Whether nothing is said of an edit that fails. Edits then run one at a time, so the next call shows its end.
    omits_failed_edits: ClassVar[bool] = False
    # Whether a long command goes back to the model, and is polled, with no hook to carry a note.
    polls_without_hooks: ClassVar[bool] = False
    # Whether every call is reported, and waits for our answer, before it runs.
    reports_calls_first: ClassVar[bool] = True
    # The hooks whose folder is that in which the agent now works.
    says_where: ClassVar[frozenset[HookKind]] = frozenset(
        (HookKind.FRESH_START, HookKind.PROMPT, HookKind.BEFORE_CALL, HookKind.AFTER_CALLS, HookKind.TURN_ENDED)
    )
    # A flag of ours that some installations refuse, and what the person is then told.
    refusable_flag: ClassVar[str] = ""
    refusal_notice: ClassVar[str] = ""

    def __init__(self, folder: Path, interactive: bool) -> None:
        self.folder = folder
        self.interactive = interactive
        self.is_flag_refused = False

    @property
    def environment(self) -> dict[str, str]:
        return {FOLDER_VARIABLE: str(self.folder)}

    def argv(self, command: Sequence[str]) -> list[str]:
        return list(command)

    def leaves_its_worktree(self, event: HookEvent) -> bool:
        return False

    def has_turn_ended(self, transcript: Transcript, turn_id: str) -> bool:
        """Detects the endings that no hook reports. The transcript has been followed since the turn's prompt."""
        return transcript.has_new_entry(lambda entry: self._ends_turn(entry, turn_id))

    def _ends_turn(self, entry: dict[str, Any], turn_id: str) -> bool:
        return False

    @property
    def _relay(self) -> str:
        return shlex.join([*relays()[0], str(self.folder / SOCKET_NAME)])


class ClaudeKit(HookKit):
    """A plugin, since a second --settings of the user's would silently replace ours."""

    # The managed setting `disableSideloadFlags` does that.
    refusable_flag = "--plugin-dir"
    refusal_notice = (
        "claude refuses --plugin-dir here, so sssf's hooks go in --settings. If they are not heard from, an edit "
        "outside the boundary is seen but not blocked, and the model is not told of reverts"
    )
    _MATCHERS = {
        "SessionStart": "",
        "UserPromptSubmit": "",
        "PreToolUse": "",
        "PermissionRequest": "",
        # The end of the batch is soon enough to hear of these, and saves a process.
        "PostToolUse": "^(?!(Read|Glob|Grep)$)",
        "PostToolUseFailure": "",
        "PostToolBatch": "",
        "SubagentStop": "",
        "Stop": "",
        "StopFailure": "",
        "Notification": "idle_prompt",
    }

    @property
    def environment(self) -> dict[str, str]:
        # The agent view would move the conversation to a daemon, which the end of the run would kill.
        return super().environment | {"CLAUDE_CODE_DISABLE_AGENT_VIEW": "1"}

    def argv(self, command: Sequence[str]) -> list[str]:
        # Its hooks run in sh, which can do without `env` and a fork: a third of what one costs.
        in_sh = f"LC_ALL=C exec {self._relay.removeprefix(_WITHOUT_A_LOCALE)}"
        relay = {"type": "command", "command": in_sh, "timeout": _TIMEOUT_SECONDS}
        hooks = {event: [{"matcher": matcher, "hooks": [relay]}] for event, matcher in self._MATCHERS.items()}
        if self.is_flag_refused:
            return [command[0], "--settings", json.dumps({"hooks": hooks}), *command[1:]]
        plugin = self.folder / "plugin"
        for name, content in ((".claude-plugin/plugin.json", {"name": "sssf"}), ("hooks/hooks.json", {"hooks": hooks})):
            (plugin / name).parent.mkdir(parents=True, exist_ok=True)
            (plugin / name).write_text(json.dumps(content))
        return [command[0], "--plugin-dir", str(plugin), *command[1:]]

    def leaves_its_worktree(self, event: HookEvent) -> bool:
        return event.kind is HookKind.BEFORE_CALL and event.call.tool == "ExitWorktree"

    def has_turn_ended(self, transcript: Transcript, turn_id: str) -> bool:
        return super().has_turn_ended(transcript, turn_id) or self._says_it_is_idle(transcript)

    def _says_it_is_idle(self, transcript: Transcript) -> bool:
        """Esc before the first word of a reply leaves nothing in the transcript, but each process keeps a status."""
        path = Path(transcript.path)
        for file in (path.parent.parent.parent / "sessions").glob("*.json"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                status = json.loads(file.read_bytes()) if file.is_file() else {}
                is_fresh = status["statusUpdatedAt"] > transcript.since * 1000
                if is_fresh and status["sessionId"] == path.stem and status["status"] == "idle":
                    return True
        return False

    def _ends_turn(self, entry: dict[str, Any], turn_id: str) -> bool:
        """Claude Code writes such an entry after Esc, or a refused permission."""
        if entry["type"] != "user" or entry.get("isSidechain") or entry.get("promptId", turn_id) != turn_id:
            return False
        return str(entry["message"]["content"][-1]["text"]).startswith("[Request interrupted by user")


class CodexKit(HookKit):
    """Codex runs only hooks that are trusted, so each of ours comes with its hash. Nobody else's gains any trust."""

    carries_notes = frozenset((HookKind.PROMPT, HookKind.BEFORE_CALL, HookKind.AFTER_CALL))
    omits_failed_edits = True
    polls_without_hooks = True
    # A call's hook has the call's own folder.
    says_where = frozenset((HookKind.FRESH_START, HookKind.PROMPT))
    refusable_flag = "--no-daemon"
    refusal_notice = "this codex is older than 0.156 and has no --no-daemon, so it was started without"
    _EVENTS = (
        *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest"),
        *("PostToolUse", "SubagentStop", "Stop", "Interrupt"),
    )
    # Codex allows no longer for this one.
    _INTERRUPT_SECONDS = 3

    def argv(self, command: Sequence[str]) -> list[str]:
        flags, trusted = [], []
        for event in self._EVENTS:
            timeout = self._INTERRUPT_SECONDS if event == "Interrupt" else _TIMEOUT_SECONDS
            hook = f'{{type="command",command={toml_string(self._relay)},timeout={timeout}}}'
            flags += ["-c", f"hooks.{event}=[{{hooks=[{hook}]}}]"]
            key = re.sub(r"\B([A-Z])", r"_\1", event).lower()
            trusted.append(f'"/<session-flags>/config.toml:{key}:0:0"={{trusted_hash="{self._hash(key, timeout)}"}}')
        flags += ["-c", f"hooks.state={{{','.join(trusted)}}}"]
        if self.interactive and not self.is_flag_refused and self.refusable_flag not in command:
            flags.append(self.refusable_flag)
        return [command[0], *flags, *command[1:]]

    def _hash(self, key: str, timeout: int) -> str:
        hook = {"async": False, "command": self._relay, "timeout": timeout, "type": "command"}
        identity = json.dumps({"event_name": key, "hooks": [hook]}, separators=(",", ":"), ensure_ascii=False)
        return f"sha256:{hashlib.sha256(identity.encode()).hexdigest()}"

    def _ends_turn(self, entry: dict[str, Any], turn_id: str) -> bool:
        """Codex writes such an entry after an error of the model's."""
        payload = entry["payload"]
        return payload["type"] in ("task_complete", "turn_aborted") and payload["turn_id"] == turn_id


class PiKit(HookKit):
    def argv(self, command: Sequence[str]) -> list[str]:
        return [command[0], "-e", str(Path(__file__).with_name("pi_extension.js")), *command[1:]]


class AcpKit(HookKit):
    """Our ACP client reports by itself. The protocol lets it speak to the model only in a prompt."""

    carries_notes = frozenset((HookKind.PROMPT,))
    reports_calls_first = False


KITS: dict[str, type[HookKit]] = {"claude_code": ClaudeKit, "codex": CodexKit, "pi": PiKit, "acp": AcpKit}
