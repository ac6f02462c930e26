"""The emulator and what input does to it, with no process."""

import random
import re

import pytest

from sssf.core.base.protocol import terminal as wire
from sssf.core.base.protocol.terminal import Attribute, Cursor, Effect, KeyKind, Pointed, StyledText, text_of
from sssf.core.base.protocol.wire import from_line, to_line
from sssf.core.terminal.emulator import Emulator
from sssf.core.terminal.input import InputRouter

pytestmark = pytest.mark.quick


class Bench:
    def __init__(self, output="", size=(20, 4)):
        self.sent, self.effects = bytearray(), []
        self.emulator = Emulator(*size, self.sent.extend, self.effects.append)
        self.router = InputRouter(self.emulator, self.sent.extend, self.effects.append)
        self.feed(output)

    def feed(self, output):
        self.emulator.feed(output.encode())

    @property
    def lines(self):
        return [text_of(row) for row in self.emulator.frame().rows.values()]


def test_colours_stay_as_the_program_named_them():
    bench = Bench("a\x1b[1;31mb\x1b[0;3;38;2;1;2;3;48;5;200mc\x1b[0;44m\x1b[K")
    assert bench.emulator.frame().rows[0] == (
        StyledText("a", 1),
        StyledText("b", 1, ink=1, attributes=Attribute.BOLD),
        StyledText("c", 1, ink="#010203", paper=200, attributes=Attribute.ITALIC),
        StyledText(" " * 17, 17, paper=4),
    )


def test_wide_and_joined_characters_take_their_cells():
    frame = Bench("a漢👩‍💻e\u0301z").emulator.frame()
    assert [(span.text.strip(), span.cells) for span in frame.rows[0]] == [
        ("a", 1),
        ("漢", 2),
        ("👩‍💻", 2),
        ("e\u0301", 1),
        ("z", 14),
    ]
    assert frame.cursor == Cursor(7, 0)


def test_a_frame_has_the_title_cursor_keys_and_links_and_survives_the_wire():
    bench = Bench("\x1b]2;busy\x07\x1b[>7u\x1b[5 q\x1b]8;;https://example.com\x1b\\here\x1b]8;;\x1b\\")
    frame = bench.emulator.frame()
    assert (frame.title, frame.key_flags, frame.cursor) == ("busy", 7, Cursor(4, 0, 5))
    assert frame.rows[0][0] == StyledText("here", 4, link="https://example.com")
    assert from_line(to_line(frame), wire.Output) == frame
    bench.feed("\x1b[?25l")
    assert bench.emulator.frame().cursor is None


@pytest.mark.parametrize(
    ("output", "effect"),
    [
        ("\x07", Effect("bell")),
        ("\x1b]9;done\x07", Effect("notify", "done")),
        ("\x1b]777;notify;pi;ready\x07", Effect("notify", "pi: ready")),
        ("\x1b]9;4;1;40\x07", Effect("progress", "1;40")),
        ("\x1b]52;c;aMOp\x07", Effect("copy", "hé")),
    ],
)
def test_what_is_meant_for_the_user_is_passed_on(output, effect):
    assert Bench(output).effects == [effect]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("\x1b]11;?\x07", b"rgb:ffff/fefe/fdfd"),
        ("\x1b[?996n", b"\x1b[?997;2n"),
        ("\x1b[6n", b"\x1b[1;1R"),
        ("\x1b[18t", b"\x1b[8;4;20t"),
        ("\x1b[c", b"\x1b[?6"),
    ],
)
def test_questions_are_answered(question, answer):
    bench = Bench()
    bench.emulator.set_colours("#000000", "#fffefd")
    bench.feed(question)
    assert answer in bench.sent


def test_it_claims_no_images_and_gives_nobody_the_clipboard():
    sent = Bench("\x1b_Gi=1,s=1,v=1,a=q,t=d,f=24;AAAA\x1b\\\x1b]52;c;?\x07").sent
    assert b"OK" not in sent and sent in (b"", b"\x1b]52;c;\x07")


def test_resizing_reflows():
    bench = Bench("0123456789abcde")
    bench.emulator.resize(10, 3)
    assert bench.lines == ["0123456789", "abcde", ""]


@pytest.mark.parametrize(
    ("modes", "key", "sent", "meaning"),
    [
        ("", "é", "é", KeyKind.OTHER),
        ("", "\r", "\r", KeyKind.SUBMIT),
        ("", "\x1b\r", "\x1b\r", KeyKind.OTHER),
        ("", "\x1b[27;2;13~", "\x1b[13;2u", KeyKind.MOVE),
        ("", "\x1b[27u", "\x1b[27u", KeyKind.OTHER),
        ("", "\x1b[27;1:3u", "\x1b[27;1:3u", None),
        ("", "\x1b[13;129:1u", "\x1b[13;129:1u", KeyKind.SUBMIT),
        ("", "\x1b[A", "\x1b[A", KeyKind.MOVE),
        ("\x1b[?1h", "\x1b[A", "\x1bOA", KeyKind.MOVE),
    ],
)
def test_keys(modes, key, sent, meaning):
    bench = Bench(modes)
    assert (bench.router.key(key), bench.sent.decode()) == (meaning, sent)


def test_a_paste_and_the_focus_are_marked_only_for_a_program_that_asks():
    for modes, sent in (("", b"a\rb"), ("\x1b[?2004;1004h", b"\x1b[200~a\rb\x1b[201~\x1b[O")):
        bench = Bench(modes)
        bench.router.paste("a\rb")
        bench.router.focus(False)
        assert bench.sent == sent


def test_the_mouse_goes_to_a_program_that_asks():
    bench = Bench("\x1b[?1002;1006h")
    for action, button, ctrl in (("move", 0, False), ("press", 3, True), ("move", 1, False), ("press", 5, False)):
        bench.router.point(Pointed(action, button, 2, 1, ctrl=ctrl))
    assert bench.sent == b"\x1b[<18;3;2M\x1b[<32;3;2M\x1b[<65;3;2M"


def test_the_wheel_scrolls_back_and_a_key_returns():
    bench = Bench("\r\n".join(map(str, range(20))))
    bench.router.point(Pointed("press", 4, 0, 0))
    assert (bench.lines[0], bench.emulator.frame().scrolled, bench.sent) == ("13", 3, b"")
    bench.router.key("\x1b[5;2~")
    assert (bench.lines[0], bench.sent) == ("10", b"")
    bench.router.key("x")
    assert bench.lines[0] == "16"


def test_the_wheel_is_the_arrows_on_the_alternate_screen():
    bench = Bench("\x1b[?1049h")
    bench.router.point(Pointed("press", 5, 0, 0))
    assert bench.sent == b"\x1b[B" * 3


def test_a_drag_or_a_double_click_selects_and_copies():
    bench = Bench("one two\r\nthree\x1b[?1000h")
    for action, x, y in (("press", 4, 0), ("move", 0, 1), ("release", 2, 1)):
        bench.router.point(Pointed(action, 1, x, y, shift=True))
    assert bench.emulator.frame().rows[1][0] == StyledText("thr", 3, attributes=Attribute.INVERSE)
    bench.feed("\x1b[?1000l")
    for action in ("press", "release", "press", "release"):
        bench.router.point(Pointed(action, 1, 1, 0))
    assert (bench.effects, bench.sent) == ([Effect("copy", "two\nthr"), Effect("copy", "one")], b"")
    bench.router.key("x")
    assert bench.emulator.frame().rows[0][0].attributes == 0


def test_no_output_and_no_input_upsets_it():
    chance = random.Random(1)
    pieces = [
        "\x1b[",
        "\x1b]8;;x\x07",
        "\x1b[?1049h",
        "\x1b[?1049l",
        "\x1bc",
        "\x1b[3J",
        "漢",
        "👩‍💻",
        "\r\n",
        ";",
        "m",
        "9" * 9,
    ]
    bench = Bench()
    for _ in range(1500):
        bench.emulator.feed(chance.choice([chance.choice(pieces).encode(), chance.randbytes(8)]))
        action = chance.choice(["press", "move", "release"])
        bench.router.point(Pointed(action, chance.randrange(8), chance.randint(-5, 40), chance.randint(-5, 12)))
        if chance.random() < 0.05:
            bench.emulator.resize(chance.randint(2, 30), chance.randint(1, 8))
        frame = bench.emulator.frame()
        assert {sum(span.cells for span in row) for row in frame.rows.values()} == {bench.emulator.size[0]}
        assert from_line(to_line(frame), wire.Output) == frame
        assert not any(re.search("[\x00-\x1f\x7f-\x9f]", text_of(row)) for row in frame.rows.values())
