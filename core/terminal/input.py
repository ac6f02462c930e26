"""What a key, a paste or the mouse does: most become bytes for the program, and the rest scroll or select."""

import time
from collections.abc import Callable

from sssf.core.base.lazy_regex import regex
from sssf.core.base.protocol.terminal import Effect, KeyKind, Pointed
from sssf.core.terminal.emulator import Emulator

_APPLICATION_CURSOR_KEYS = 1
_FOCUS_REPORTS = 1004
_WHEEL_AS_ARROWS = 1007
_BRACKETED_PASTE = 2004
_CURSOR_KEY = regex(r"\x1b[\[O]([ABCDHF])")
_XTERM_KEY = regex(r"\x1b\[27;(\d+);(\d+)~")
_KITTY_KEY = regex(r"\x1b\[(?P<code>\d*)[\d:]*(?:;(?P<modifiers>\d*)(?::(?P<event>\d))?[\d;:]*)?(?P<end>[u~A-S])")
_RELEASE = "3"
_SHIFT = 1
_LOCKS = 64 | 128
_PASTE_END = "\x1b[201~"
_LEFT_BUTTON = 1
_WHEEL = {4: -3, 5: 3}
_DOUBLE_CLICK = 0.4


def _legacy_form(key: str) -> str:
    """A key as a terminal with no key protocol sends it, as far as it matters here. A release is nothing."""
    if not (match := _KITTY_KEY.fullmatch(key)):
        return key
    if match["event"] == _RELEASE:
        return ""
    code = int(match["code"] or 1)
    modifiers = (int(match["modifiers"] or 1) - 1) & ~_LOCKS
    if match["end"] == "~" and modifiers == _SHIFT:
        return f"\x1b[{code};2~"
    if match["end"] != "u" or code > 127:
        return key
    return key if modifiers else chr(code)


class InputRouter:
    def __init__(self, emulator: Emulator, write: Callable[[bytes], None], effect: Callable[[Effect], None]) -> None:
        self._emulator = emulator
        self._write = write
        self._effect = effect
        self._anchor: tuple[int, int] | None = None
        self._last_click = ((0, 0), 0.0)

    def key(self, key: str) -> KeyKind | None:
        """Returns None unless the program was sent a key press."""
        emulator = self._emulator
        # The agents ask for kitty's encoding, and read it even where the user's terminal has only xterm's.
        if match := _XTERM_KEY.fullmatch(key):
            key = f"\x1b[{match[2]};{match[1]}u"
        elif match := _CURSOR_KEY.fullmatch(key):
            key = f"\x1bO{match[1]}" if emulator.mode(_APPLICATION_CURSOR_KEYS) else f"\x1b[{match[1]}"
        plain = _legacy_form(key)
        if plain in ("\x1b[5;2~", "\x1b[6;2~") and not emulator.is_alternate:
            page = emulator.size[1] - 1
            emulator.scroll(-page if plain == "\x1b[5;2~" else page)
            return None
        self._write(key.encode(errors="surrogateescape"))
        if not plain:
            return None
        self._return_to_the_prompt()
        if plain == "\r":
            return KeyKind.SUBMIT
        return KeyKind.MOVE if plain == "\t" or plain.startswith(("\x1b[", "\x1bO")) else KeyKind.OTHER

    def paste(self, text: str) -> None:
        if self._emulator.mode(_BRACKETED_PASTE):
            text = f"\x1b[200~{text}{_PASTE_END}"
        self._write(text.encode(errors="surrogateescape"))
        self._return_to_the_prompt()

    def _return_to_the_prompt(self) -> None:
        self._emulator.scroll_to_bottom()
        self._emulator.clear_selection()

    def focus(self, has_focus: bool) -> None:
        if self._emulator.mode(_FOCUS_REPORTS):
            self._write(b"\x1b[I" if has_focus else b"\x1b[O")

    def point(self, pointed: Pointed) -> None:
        """As in any terminal, Shift keeps the mouse from the program."""
        if self._emulator.wants_mouse and not pointed.shift and not self._anchor:
            self._write(self._emulator.encode_mouse(pointed))
        elif pointed.button in _WHEEL:
            self._turn_wheel(_WHEEL[pointed.button])
        elif pointed.button == _LEFT_BUTTON:
            self._select(pointed)

    def _turn_wheel(self, lines: int) -> None:
        if not self._emulator.is_alternate:
            self._emulator.scroll(lines)
        elif self._emulator.mode(_WHEEL_AS_ARROWS):
            for _ in range(abs(lines)):
                self.key("\x1b[A" if lines < 0 else "\x1b[B")

    def _select(self, pointed: Pointed) -> None:
        emulator = self._emulator
        place = (pointed.x, emulator.top_line + pointed.y)
        if pointed.action == "press":
            self._anchor = place
            emulator.clear_selection()
            earlier_place, earlier_time = self._last_click
            if place == earlier_place and time.monotonic() - earlier_time < _DOUBLE_CLICK:
                emulator.select_word(*place)
            self._last_click = (place, time.monotonic())
            return
        if not self._anchor:
            return
        if place != self._anchor:
            emulator.select(self._anchor, place)
        if pointed.action == "release":
            self._anchor = None
            if text := emulator.selected_text():
                self._effect(Effect("copy", text))
        elif not 0 <= pointed.y < emulator.size[1]:
            emulator.scroll(-1 if pointed.y < 0 else 1)
