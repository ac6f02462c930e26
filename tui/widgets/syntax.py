"""Which parts of a line are code of which kind, and which of its words changed."""

import difflib
import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Start, end and the theme's name for the colour.
Inks = list[tuple[int, int, str]]
LONGEST_COLOURED = 400
_WORD = re.compile(r"\w+|\s+|.")
_INKS = (
    ("Token.Comment.Preproc", "keyword"),
    ("Token.Comment", "comment"),
    ("Token.Keyword", "keyword"),
    ("Token.Operator.Word", "keyword"),
    ("Token.Literal.String", "string"),
    ("Token.Literal.Number", "number"),
    *((f"Token.Name.{kind}", "function") for kind in ("Function", "Class", "Tag", "Builtin", "Decorator", "Attribute")),
    *((f"Token.Generic.{kind}", "function") for kind in ("Heading", "Subheading")),
)


def kind_of(path: str) -> str:
    """What decides a file's language: its ending, or its whole name if it has none."""
    name = path.rpartition("/")[2]
    return f"x.{name.rpartition('.')[2]}" if "." in name[1:] and name != "CMakeLists.txt" else name


@lru_cache(256)
def lexer_for(kind: str) -> "Lexer | None":
    """Slow the first time, so call it off the UI thread."""
    from pygments.lexers import find_lexer_class_for_filename

    found = find_lexer_class_for_filename(kind)
    return found(stripnl=False) if found else None


@lru_cache(512)
def _ink(token: object) -> str:
    return next((ink for prefix, ink in _INKS if str(token).startswith(prefix)), "")


def colour(lines: list[str], lexer: "Lexer") -> list[Inks]:
    inks: list[Inks] = [[] for _ in range(len(lines) + 2)]
    row = column = 0
    for _, token, text in lexer.get_tokens_unprocessed("".join(f"{line[:LONGEST_COLOURED]}\n" for line in lines)):
        for position, piece in enumerate(text.split("\n")):
            row, column = (row + 1, 0) if position else (row, column)
            if piece and row < len(lines) and (ink := _ink(token)):
                inks[row].append((column, column + len(piece), ink))
            column += len(piece)
    return inks[: len(lines)]


@lru_cache(512)
def changed_words(old: str, new: str) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The stretches of each line that the other lacks. None, if the two have little in common."""
    words = [_WORD.findall(line[:LONGEST_COLOURED]) for line in (old, new)]
    found: tuple[list[tuple[int, int]], list[tuple[int, int]]] = ([], [])
    shared = 0
    for tag, *edges in difflib.SequenceMatcher(None, words[0], words[1], autojunk=False).get_opcodes():
        for side in (0, 1):
            start, end = (sum(map(len, words[side][:edge])) for edge in edges[2 * side : 2 * side + 2])
            if tag == "equal":
                shared += len((old, new)[side][start:end].strip())
            elif start < end:
                found[side].append((start, end))
    return found if shared >= 0.3 * min(len(old.strip()) + len(new.strip()), 2 * LONGEST_COLOURED) else ([], [])
