"""The user's own terminal, as far as an agent's pane needs it: what it can do, its key protocol, and its cursor."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from textual.driver import Driver

from sssf.core.base.protocol.terminal import Hello
from sssf.core.base.text import encode
from sssf.tui.terminal.driver import Tap, TappedDriver

# Every terminal answers the last of these, so its answer says that no other is coming.
_QUESTIONS = "\x1b]10;?\x1b\\\x1b]11;?\x1b\\\x1b[?u\x1b[c"
_COLOUR = re.compile(r"\x1b\](1[01]);rgba?:([\da-f]+)/([\da-f]+)/([\da-f]+)", re.IGNORECASE)
# With these kitty flags text is plain text, so a key that is on its way when the keyboard moves suits either side.
_REVIEW_FLAGS = 1
_XTERM_KEYS = "\x1b[>4;1m"
_UNSET = "\x1b[>4m\x1b[0 q"
_HIDE_CURSOR = "\x1b[?25l"
_NO_PROGRESS = "0;0"


class Outside:
    """With a driver that has no terminal, as in tests, it does nothing."""

    def __init__(self, driver: Driver | None, greet: Callable[[Hello], None]) -> None:
        self._driver = driver if isinstance(driver, TappedDriver) else None
        self._greet = greet
        self._colours: dict[str, str] = {}
        self._has_kitty_keys = False
        self._progress = _NO_PROGRESS

    @property
    def is_tapped(self) -> bool:
        return bool(self._driver and self._driver.tap)

    def open(self, tap: Tap) -> None:
        if self._driver:
            self._driver.tap = tap
            self._driver.holds_input = False
            self._driver.write(_QUESTIONS)
        else:
            self._greet(Hello())

    def close(self, tap: Tap) -> None:
        # The screen that takes this one's place may already have put in its own tap.
        if self._driver and self._driver.tap == tap:
            self.show_progress(_NO_PROGRESS)
            self.mirror(None, None)
            self._driver.set_modes(_UNSET, "")
            self._driver.tap = None

    def hear(self, answer: str) -> None:
        if match := _COLOUR.match(answer):
            number, *channels = match.groups()
            self._colours[number] = "#" + "".join((channel * 2)[:2] for channel in channels)
        elif answer.endswith("u"):
            self._has_kitty_keys = True
        elif answer.endswith("c"):
            self._greet(Hello(self._has_kitty_keys, self._colours.get("10", ""), self._colours.get("11", "")))

    def mirror(self, key_flags: int | None, cursor_shape: int | None) -> None:
        """Report keys as the agent asked, and show its cursor. With None, they are as the review wants them."""
        keys = _XTERM_KEYS
        if self._has_kitty_keys:
            keys += f"\x1b[={_REVIEW_FLAGS if key_flags is None else key_flags}u"
        cursor = _HIDE_CURSOR if cursor_shape is None else f"\x1b[{cursor_shape} q\x1b[?25h"
        if self._driver:
            self._driver.set_modes(keys + cursor, _UNSET)

    def move_cursor(self, x: int, y: int) -> None:
        self._write(f"\x1b[{y + 1};{x + 1}H")

    def show_progress(self, parameters: str) -> None:
        if parameters != self._progress and re.fullmatch(r"\d+;\d+", parameters):
            self._progress = parameters
            self._write(f"\x1b]9;4;{parameters}\x07")

    def _write(self, sequence: str) -> None:
        if self._driver:
            self._driver.write(sequence)


def copy_locally(text: str) -> None:
    """macOS's Terminal ignores OSC 52. Over ssh, the clipboard here is not the user's."""
    if sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ:
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(["pbcopy"], input=encode(text), env={**os.environ, "LC_CTYPE": "UTF-8"}, timeout=2)
