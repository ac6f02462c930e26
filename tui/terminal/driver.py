"""Textual's driver, with a tap on the input.

Textual's key events lose information: `ESC CR` becomes Enter, and `ESC b` Ctrl+Left. An agent needs the bytes.
"""

import os
import re
import select
import time
from codecs import getincrementaldecoder
from collections.abc import Awaitable, Callable

from textual import events
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

from sssf.core.base.lazy_dataclass import dataclass
from sssf.tui.terminal.sequences import Piece, SequenceKind, Splitter
from sssf.tui.textual_private import XTermParser, keys_of_sequence

Tap = Callable[[Piece], Awaitable[None]]
_XTERM_KEY = re.compile(r"\x1b\[27;(\d+);(\d+)~")
_KITTY_KEY = re.compile(r"\x1b\[(\d*)[\d:]*;(\d*)(?::(\d))?(;[\d:]*)?([u~A-S])")
_RELEASE = "3"
_TICK = 0.1
_WHILE_HELD = 0.002
_KEY_NAMES = XTermParser()


def key_events(key: str) -> list[events.Key]:
    """What Textual makes of one key, once the parts that its parser does not know are taken out."""
    key = _XTERM_KEY.sub("\x1b[\\2;\\1u", key)
    if match := _KITTY_KEY.fullmatch(key):
        code, modifiers, event, text, end = match.groups(default="")
        if event == _RELEASE:
            return []
        key = f"\x1b[{code};{modifiers}{text}{end}"
    found = keys_of_sequence(_KEY_NAMES, key)
    if not found and len(key) == 2:
        return keys_of_sequence(_KEY_NAMES, key[1], alt=True)
    return found


@dataclass
class InputTapped(Message):
    """The app calls `tap` with the piece, in its turn among the keys."""

    tap: Tap
    piece: Piece


class TappedDriver(LinuxDriver):
    """While there is a `tap`, it is given each key, paste and answer, in order, and Textual is given none.

    While it `holds_input`, what is typed stays in the terminal, until it is known whom that is for.
    """

    tap: Tap | None = None
    holds_input = True
    _modes = ""
    _unset_modes = ""

    def set_modes(self, modes: str, unset: str) -> None:
        """Sequences to keep in force while the app has the terminal, and those that take them back."""
        if modes != self._modes:
            self.write(modes)
            self.flush()
        self._modes = modes
        self._unset_modes = unset

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        if self._modes:
            self.write(self._modes)

    def stop_application_mode(self) -> None:
        if self._unset_modes:
            self.write(self._unset_modes)
        super().stop_application_mode()

    def run_input_thread(self) -> None:
        parser = XTermParser()
        splitter = Splitter()
        decode = getincrementaldecoder("utf-8")("surrogateescape").decode
        while not self.exit_event.is_set():
            pieces = []
            is_readable = select.select([self.fileno], [], [], splitter.patience or _TICK)[0]
            if is_readable and self.holds_input:
                time.sleep(_WHILE_HELD)
            elif is_readable:
                if not (data := os.read(self.fileno, 1 << 16)):
                    return
                text = decode(data)
                pieces = splitter.feed(text) if self.tap else [Piece(SequenceKind.REPORT, text)]
            elif splitter.patience:
                pieces = [splitter.give_up()]
            for piece in pieces:
                self._deliver(piece, parser)
            for event in parser.tick():
                self.process_message(event)

    def _deliver(self, piece: Piece, parser: XTermParser) -> None:
        if (tap := self.tap) and piece.kind is not SequenceKind.REPORT:
            self.send_message(InputTapped(tap, piece))
        elif piece.text:
            for event in parser.feed(piece.text):
                self.process_message(event)
