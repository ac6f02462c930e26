"""What passes between an agent's terminal and those who view it: frames one way, keys and the mouse the other.

Each message is one line on the terminal's own socket, so that a key never waits for the engine.
"""

from dataclasses import field
from enum import Enum, IntFlag, auto
from typing import Literal, NamedTuple

from sssf.core.base.lazy_dataclass import dataclass

# None is the terminal's default, a number is one of its palette, and a string is "#rrggbb".
Colour = int | str | None


class Attribute(IntFlag):
    BOLD = 1
    FAINT = 2
    ITALIC = 4
    UNDERLINE = 8
    BLINK = 16
    INVERSE = 32
    INVISIBLE = 64
    STRIKETHROUGH = 128
    OVERLINE = 256


class StyledText(NamedTuple):
    """Text in one style. A character that is not one plain cell wide has a span to itself."""

    text: str
    cells: int
    ink: Colour = None
    paper: Colour = None
    attributes: int = 0
    link: str = ""


Row = tuple[StyledText, ...]


class Cursor(NamedTuple):
    """`shape` is the parameter of DECSCUSR."""

    x: int
    y: int
    shape: int = 0


@dataclass(frozen=True)
class Frame:
    """`rows` holds those that differ from the viewer's last frame. `scrolled` counts the lines below the view."""

    height: int = 0
    rows: dict[int, Row] = field(default_factory=dict)
    cursor: Cursor | None = None
    title: str = ""
    key_flags: int = 0
    scrolled: int = 0


@dataclass(frozen=True)
class Effect:
    """Something for the user's own terminal to do. Progress is given as the parameters of OSC 9;4."""

    kind: Literal["bell", "notify", "copy", "progress"]
    text: str = ""


@dataclass(frozen=True)
class Hello:
    """What the user's own terminal is like. The agent is told the same when it asks."""

    has_kitty_keys: bool = False
    ink: str = ""
    paper: str = ""


@dataclass(frozen=True)
class Resized:
    width: int
    height: int


@dataclass(frozen=True)
class Typed:
    """One key, as the user's terminal sent it."""

    text: str


@dataclass(frozen=True)
class Pasted:
    text: str


@dataclass(frozen=True)
class Focused:
    has_focus: bool


@dataclass(frozen=True)
class Pointed:
    """Buttons 1 to 3 are left, middle and right, and 4 to 7 are the wheel's up, down, left and right."""

    action: Literal["press", "release", "move"]
    button: int
    x: int
    y: int
    shift: bool = False
    alt: bool = False
    ctrl: bool = False


class KeyKind(Enum):
    """What a key may do to an agent: send a prompt, move among the answers to a question, or anything else."""

    SUBMIT = auto()
    MOVE = auto()
    OTHER = auto()


Input = Hello | Resized | Typed | Pasted | Focused | Pointed
Output = Frame | Effect


def text_of(row: Row) -> str:
    return "".join(span.text for span in row).rstrip()
