"""The environment of a program on our terminal, without the variables that describe the user's own terminal."""

from collections.abc import Mapping

# From these an agent infers images, passthrough and key encodings that the pane does not have.
_OF_OTHER_TERMINALS = (
    *("TERM_PROGRAM", "TERM_SESSION_ID", "TERMINAL_EMULATOR", "LC_TERMINAL", "TMUX", "ZELLIJ", "KITTY_", "GHOSTTY_"),
    *("WEZTERM_", "ITERM_", "KONSOLE_", "ALACRITTY_", "VTE_VERSION", "WT_SESSION", "WARP_"),
)
_DESCRIBING_THE_WINDOW = ("STY", "LINES", "COLUMNS")


def for_our_terminal(environment: Mapping[str, str]) -> dict[str, str]:
    kept = {
        name: value
        for name, value in environment.items()
        if not name.startswith(_OF_OTHER_TERMINALS) and name not in _DESCRIBING_THE_WINDOW
    }
    return kept | {"TERM": "xterm-256color"}
