"""What the user's terminal sends, cut into pieces, and as the review understands it."""

import pytest

from sssf.tui.terminal.driver import key_events
from sssf.tui.terminal.sequences import Piece, SequenceKind, Splitter

pytestmark = pytest.mark.quick
PIECES = [
    *(
        Piece(SequenceKind.KEY, key)
        for key in ("é", "\x1b\r", "\x1bb", "\x1b[13;2u", "\x1bOP", "\x1b[1;2R", "\x1f", "\x1b")
    ),
    Piece(SequenceKind.KEY, "\x1b[97:65;2:3u"),
    Piece(SequenceKind.REPORT, "\x1b[<0;3;4M"),
    Piece(SequenceKind.REPORT, "\x1b[I"),
    Piece(SequenceKind.ANSWER, "\x1b]11;rgb:ffff/ffff/ffff\x1b\\"),
    Piece(SequenceKind.ANSWER, "\x1b[?62;22c"),
    Piece(SequenceKind.PASTE, "a\r\x1b[Ab\x1c"),
    Piece(SequenceKind.KEY, "z"),
]


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_pieces_are_whole_however_they_arrive(size):
    sent = "".join(f"\x1b[200~{text}\x1b[201~" if kind is SequenceKind.PASTE else text for kind, text in PIECES)
    splitter = Splitter()
    assert [
        piece for start in range(0, len(sent), size) for piece in splitter.feed(sent[start : start + size])
    ] == PIECES


@pytest.mark.parametrize("key", ["\x1b", "\x1b[", "\x1b]", "\x1bO"])
def test_a_key_that_looks_like_the_start_of_a_sequence_is_given_after_a_wait(key):
    splitter = Splitter()
    assert splitter.feed(key) == [] and splitter.patience
    assert splitter.give_up() == Piece(SequenceKind.KEY, key) and splitter.patience is None


@pytest.mark.parametrize(
    ("key", "names"),
    [
        *((key, ["ctrl+backslash"]) for key in ("\x1c", "\x1b[92;5u", "\x1b[92:124;133:1u", "\x1b[27;5;92~")),
        ("\x1b[92;5:3u", []),
        ("\x1b[1;1:2B", ["down"]),
        ("\x1b[27u", ["escape"]),
        ("\x1b", ["escape"]),
        ("\x1bx", ["alt+x"]),
        ("R", ["R"]),
    ],
)
def test_a_key_has_one_name_in_every_encoding(key, names):
    assert [event.key for event in key_events(key)] == names
