"""Cutting what the user's terminal sends into keys, pastes and reports, with every byte kept."""

import re
from enum import Enum, auto
from typing import NamedTuple

_PASTE_START = "\x1b[200~"
_PASTE_END = "\x1b[201~"
_SEQUENCE = re.compile(
    r"""
    [^\x1b]
    | \x1b\[ [0-?]* [ -/]* [@-~]
    | \x1bO [ -~]
    | \x1b\] \d+ ; [^\x07\x1b]* (?: \x07 | \x1b\\ )
    | \x1b [^\[\]O\x1b]
    """,
    re.VERBOSE,
)
_UNFINISHED = re.compile(r"\x1b (?: \[ [0-?]* [ -/]* | O | \] (?: \d+ (?: ; [^\x07\x1b]* \x1b? )? )? )?", re.VERBOSE)
_FOR_TEXTUAL = re.compile(r"\x1b\[ (?: <[-\d;]+[Mm] | \?[\d;]+\$y | 48;[\d;:]+t | [IO] )", re.VERBOSE)
_ANSWER = re.compile(r"\x1b\[\?[\d;]*[uc]|\x1b\]\d.*", re.DOTALL)
# Esc alone is a key, so it is held only for as long as the rest of a sequence could take.
_ESCAPE_SECONDS = 0.025
_SEQUENCE_SECONDS = 0.3


class SequenceKind(Enum):
    """A report is the mouse, the focus, the size or a mode, which Textual reads. An answer is to a question of ours."""

    KEY = auto()
    PASTE = auto()
    REPORT = auto()
    ANSWER = auto()


class Piece(NamedTuple):
    kind: SequenceKind
    text: str


def _piece(text: str) -> Piece:
    if _FOR_TEXTUAL.fullmatch(text):
        return Piece(SequenceKind.REPORT, text)
    return Piece(SequenceKind.ANSWER if _ANSWER.fullmatch(text) else SequenceKind.KEY, text)


class Splitter:
    def __init__(self) -> None:
        self._held = ""

    @property
    def patience(self) -> float | None:
        """How long to wait for more before calling `give_up`. None when nothing waits, or a paste goes on."""
        if not self._held or self._held.startswith(_PASTE_START):
            return None
        return _ESCAPE_SECONDS if self._held == "\x1b" else _SEQUENCE_SECONDS

    def give_up(self) -> Piece:
        held, self._held = self._held, ""
        return Piece(SequenceKind.KEY, held)

    def feed(self, data: str) -> list[Piece]:
        text = self._held + data
        pieces = []
        position = 0
        while position < len(text) and not _UNFINISHED.fullmatch(text, position):
            if text.startswith(_PASTE_START, position):
                end = text.find(_PASTE_END, position)
                if end < 0:
                    break
                pieces.append(Piece(SequenceKind.PASTE, text[position + len(_PASTE_START) : end]))
                position = end + len(_PASTE_END)
                continue
            match = _SEQUENCE.match(text, position)
            pieces.append(_piece(match[0] if match else "\x1b"))
            position += len(pieces[-1].text)
        self._held = text[position:]
        return pieces
