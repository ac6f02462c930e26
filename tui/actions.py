"""Every action, declared once. Bindings, the footer, help, the command palette and docs/keys.md all come from here."""

import re
import string
from collections.abc import Mapping

from textual.binding import Binding, BindingType
from textual.keys import Keys, format_key

from sssf.core.base.lazy_dataclass import dataclass
from sssf.tui.textual_private import key_of_character

RUN = "run"
HISTORY = "history"
OUTBOX = "outbox"
TIMELINE = "timeline"
BOARD = "board"
START = "start"
SUMMARY = "summary"
_DIFFS = (RUN, HISTORY, OUTBOX, TIMELINE)
_ALL = (*_DIFFS, BOARD, START, SUMMARY)
_NAMED = {key.value for key in Keys if not key.value.startswith("<")}
_CHARACTERS = set(map(key_of_character, string.ascii_lowercase + string.digits + string.punctuation))
_SENT_AS = {"ctrl+h": "backspace", "ctrl+i": "tab", "ctrl+m": "enter", "ctrl+left_square_bracket": "escape"}
_OTHER_WORDS = {
    **dict.fromkeys(("^", "c", "control"), "ctrl"),
    **dict.fromkeys(("m", "meta", "option"), "alt"),
    "esc": "escape",
    "return": "enter",
    "del": "delete",
    "ins": "insert",
    "pgup": "pageup",
    "pgdn": "pagedown",
}


@dataclass(frozen=True)
class KeyAction:
    """What a key does. An action with a `label` is in the footer, in order, while it applies and there is room."""

    id: str
    keys: tuple[str, ...]
    help: str
    screens: tuple[str, ...]
    label: str = ""


def key_name(typed: str) -> str:
    """Textual's name for a key as people write it: `x`, `Ctrl-X`, `^x`, `shift+x`, `Esc`. Raises ValueError."""
    if len(typed) == 1:
        return key_of_character(typed)
    found = re.fullmatch(r"((?:[a-z]+ ?[+-] ?|\^)*)(.+)", typed.strip(), re.IGNORECASE)
    held = {_OTHER_WORDS.get(word, word) for word in re.findall(r"[a-z]+|\^", found[1].lower())} if found else set()
    last = found[2].lower() if found else ""
    key = key_of_character(last) if len(last) == 1 else _OTHER_WORDS.get(last.replace(" ", ""), last.replace(" ", ""))
    if held == {"shift"} and len(last) == 1 and last.isalpha():
        return last.upper()
    name = "+".join([*sorted(held), key])
    if name in _SENT_AS:
        raise ValueError(f"a terminal sends {typed} as {_SENT_AS[name]}. Choose another key.")
    is_plain = key in _CHARACTERS or (key in _NAMED and "+" not in key)
    is_sendable = name in _NAMED or (is_plain and (not held or held & {"alt", "ctrl"}))
    if not is_sendable or not held <= {"alt", "ctrl", "shift"}:
        raise ValueError(f"{typed!r} is no key that a terminal sends. Write one such as x, X, ctrl+x, f5 or escape.")
    return name


def _action(name: str, keys: str, help: str, screens: tuple[str, ...] | str, label: str = "") -> KeyAction:
    return KeyAction(
        name, tuple(map(key_name, keys.split())), help, (screens,) if isinstance(screens, str) else screens, label
    )


ACTIONS = (
    _action("revert", "r", "Revert the selected file, or the hunk if the diff has the focus", RUN, "revert"),
    _action("restore_lost", "r", "Restore what is LOST: this path, or all of this run or phase", HISTORY, "restore"),
    _action("waive", "w", "Waive a breach, allow a blocked path, or accept a loss", (RUN, HISTORY), "waive"),
    _action("mine", "m", "That edit was mine: never roll it back or commit it", RUN, "mine"),
    _action("revert_breaches", "R", "Revert every breach", RUN, "all breaches"),
    _action("approve", "a", "Approve the phase, or accept a conversation's work so far", RUN, "approve"),
    _action("undo", "u", "Undo the last revert", (RUN, TIMELINE), "undo"),
    _action("comment", "c", "Comment on this line or file", RUN, "comment"),
    _action("fail", "f", "Fail the phase: roll back its breaches, and keep its permitted work", RUN, "fail"),
    _action("pause", "p", "Pause or resume the agent", RUN, "pause"),
    _action("send_back", "C", "Send the comments back to the agent", RUN, "send back"),
    _action("viewed", "v", "Mark the selected file as viewed, or the hunk if the diff has the focus", RUN, "viewed"),
    _action("commit_viewed", "V", "Commit the agent's work that is marked as viewed", RUN, "commit viewed"),
    _action("test", "!", "Run the config's test on the files as they are, or stop it", RUN, "test"),
    _action("timeline", "l", "Open the run's timeline", (RUN, BOARD, HISTORY, SUMMARY), "timeline"),
    _action("all_mine", "O", "All the changes that are marked unsure were mine", RUN, "all mine"),
    _action("next_breach", "b", "Go to the next breach or loss", RUN, "next breach"),
    _action("revert_all", "X", "Revert the whole phase", RUN, "revert all"),
    _action("redo", "U", "Redo the revert that was undone", RUN),
    _action("edit", "e", "Open the file in $EDITOR", RUN, "edit"),
    _action("only_breaches", "B", "List only breaches and losses, or everything", RUN),
    _action("whole_run", "t", "Show this phase, what changed since the last prompt or comments, or the whole run", RUN),
    _action("unmask", "M", "Show or hide the diff of a secret file", (RUN, OUTBOX, TIMELINE)),
    _action("more_context", "+ =", "Show more context", (RUN, OUTBOX, TIMELINE)),
    _action("less_context", "-", "Show less context", (RUN, OUTBOX, TIMELINE)),
    _action(
        "take_back_call", "x", "Take back what this tool call wrote, and keep the later ones", TIMELINE, "call back"
    ),
    _action("restore_file", "r", "Take the selected file back to this checkpoint", TIMELINE, "file back"),
    _action("restore_tree", "X", "Take the whole tree back to this checkpoint", TIMELINE, "tree back"),
    _action("to_now", "t", "Show the change from this checkpoint to now, or in it", TIMELINE, "to now"),
    _action("older_version", "[", "Show this file's previous version", (RUN, TIMELINE)),
    _action("newer_version", "]", "Show this file's next version", TIMELINE),
    _action("bring_back", "u", "Bring back the version that was reverted", HISTORY, "bring back"),
    _action("show_breaches", "1", "Show breaches", HISTORY),
    _action("show_runs", "2", "Show runs", HISTORY),
    _action("show_charts", "3", "Show the summary", HISTORY),
    _action("show_losses", "4", "Show what was LOST", HISTORY),
    _action("flush", "a", "Flush this record into the tree", OUTBOX, "flush"),
    _action("flush_run", "A", "Flush all of this record's run", OUTBOX, "flush run"),
    _action("discard", "D", "Discard this record", OUTBOX, "discard"),
    _action("open", "enter", "Open what is selected", (*_DIFFS, BOARD, START), "open"),
    _action("new_task", "S", "Start a task", BOARD, "start"),
    _action("hand_back", "H", "Hand a failed landing back to the agent", BOARD, "hand back"),
    _action("land", "L", "Land this task on the branch that it came from", BOARD, "land"),
    _action("push", "P", "Push this task as a branch named for its title", BOARD, "push"),
    _action("drop", "D", "Drop this task: save its work, and remove its worktree", BOARD, "drop"),
    _action("worktree", "W", "Work in a worktree of its own, or in this checkout", START, "worktree"),
    _action("search", "/", "Filter the list, or search the diff if it has the focus", _DIFFS, "filter"),
    _action("next_match", ".", "Go to the next match in the diff", _DIFFS),
    _action("next_hunk", "n", "Go to the next hunk", _DIFFS, "hunk"),
    _action("previous_hunk", "N", "Go to the previous hunk", _DIFFS),
    _action("side_by_side", "s", "Show the diff side by side, or unified", (*_DIFFS, BOARD), "split"),
    _action("solo", "Z", "Give the whole screen to the agent or the review, or share it again", RUN),
    _action("zoom", "z", "Give the focused pane the whole screen, or take it back", (*_DIFFS, BOARD), "zoom"),
    _action("history", "h", "Open the history", (RUN, BOARD, START, SUMMARY), "history"),
    _action("outbox", "o", "Open the outbox", (BOARD, START, SUMMARY), "outbox"),
    _action("down", "j down", "Move down", _ALL),
    _action("up", "k up", "Move up", _ALL),
    _action("page_down", "pagedown space", "Move down a page", _ALL),
    _action("page_up", "pageup", "Move up a page", _ALL),
    _action("top", "g home", "Go to the top", _ALL),
    _action("bottom", "G end", "Go to the bottom", _ALL),
    _action("left", "left", "Scroll the diff left", (*_DIFFS, BOARD)),
    _action("right", "right", "Scroll the diff right", (*_DIFFS, BOARD)),
    _action("next_pane", "tab", "Focus the next pane", (*_DIFFS, BOARD, START), "pane"),
    _action("previous_pane", "shift+tab", "Focus the previous pane", (*_DIFFS, BOARD, START)),
    _action("back", "escape", "Go back: to the list, out of a filter, or to the last screen", _ALL),
    _action("theme", "T", "Choose a theme", _ALL),
    _action("commands", "ctrl+p", "Find an action by name", _ALL),
    _action("switch", "ctrl+backslash", "Move the keyboard between the agent and the review", RUN, "agent"),
    _action("detach", "d", "Detach, or go back to the board: the run goes on", RUN, "detach"),
    _action("help", "?", "Show the keys", _ALL, "help"),
    _action("quit", "q ctrl+c", "Quit, or close this screen", _ALL, "quit"),
)


def of(screen: str) -> list[KeyAction]:
    return [action for action in ACTIONS if screen in action.screens]


def bindings(screen: str) -> list[BindingType]:
    return [Binding(",".join(action.keys), f"do('{action.id}')", action.help, id=action.id) for action in of(screen)]


def shown(keys: tuple[str, ...]) -> list[str]:
    keys = tuple(key.replace("+backslash", "+\\") for key in keys)
    return [key if "+" in key or key in ("enter", "tab", "space") else format_key(key) for key in keys]


def key_table(keys: Mapping[str, tuple[str, ...]]) -> str:
    """The table in docs/keys.md."""
    rows = ["| Keys | Action | Name | Screens |", "|---|---|---|---|"]
    for action in ACTIONS:
        screens = "all" if action.screens == _ALL else ", ".join(action.screens)
        rows.append(
            f"| {' '.join(f'`{key}`' for key in shown(keys[action.id]))} | {action.help} | `{action.id}` | {screens} |"
        )
    return "\n".join(rows)
