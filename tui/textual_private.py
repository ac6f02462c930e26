"""Every private name of Textual's that we depend on. A test fails when one of them goes."""

import textual.screen
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.driver import Driver
from textual.events import Key
from textual.keys import _character_to_key
from textual.screen import Screen

__all__ = ["PrivateApp", "XTermParser", "drawn_lines", "key_of_character", "keys_of_sequence", "paint_sooner"]


def key_of_character(character: str) -> str:
    return _character_to_key(character)


def keys_of_sequence(parser: XTermParser, sequence: str, alt: bool = False) -> list[Key]:
    return list(parser._sequence_to_key_events(sequence, alt=alt))


def paint_sooner() -> None:
    """A row and its diff are two frames, and Textual would rest up to 33 ms between them.

    Its own setting for this is a variable, which every agent that the app starts would inherit.
    """
    vars(textual.screen)["UPDATE_PERIOD"] = 1 / 1000


def drawn_lines(screen: Screen[object]) -> list[str]:
    return [strip.text for strip in screen._compositor.render_strips()]


class PrivateApp(App[None], inherit_bindings=False):
    crash: Exception | None = None

    @property
    def terminal_driver(self) -> Driver | None:
        return self._driver

    def _fatal_error(self) -> None:
        """Textual's own report loads more code before it closes, and hangs if an agent has removed that code."""
        self.crash = self._exception
        self._close_messages_no_wait()
