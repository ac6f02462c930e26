"""Text from files, agents and users, made safe to store and to show.

Paths are `str` decoded with surrogateescape, which keeps every byte, until they pass through here.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from sssf.core.base.lazy_regex import regex

_SURROGATES = "\ud800-\udfff"
_INVISIBLE = "\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff"
_UNSTORABLE = regex(f"[{_SURROGATES}]")
_IN_A_LINE = regex(f"[\x00-\x1f{_INVISIBLE}{_SURROGATES}]")
_IN_A_BLOCK = regex(f"[\x00-\x08\x0b-\x1f{_INVISIBLE}{_SURROGATES}]")


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 0x20:
        return chr(0x2400 + code)
    if 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code - 0xDC00:02x}"
    return f"<U+{code:04X}>"


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def storable(text: str) -> str:
    """Valid Unicode, with each byte that was not UTF-8 written as \\xNN."""
    return _UNSTORABLE.sub(_picture, text)


def visible(text: str) -> str:
    """One line in which no character can move the cursor, hide or reorder text."""
    return _IN_A_LINE.sub(_picture, text)


def visible_block(text: str) -> str:
    """Like `visible`, but line ends and tabs keep their meaning."""
    return _IN_A_BLOCK.sub(_picture, text.replace("\r\n", "\n"))


def without_controls(text: str) -> str:
    """Valid Unicode in which line ends and tabs are the only control characters."""
    return _IN_A_BLOCK.sub("", storable(text))


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("ch", "sh")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def name_or_count(paths: Sequence[str]) -> str:
    return paths[0] if len(paths) == 1 else count(len(paths), "path")


def size(number: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if number < 1000:
            return f"{number:.0f} {unit}"
        number /= 1000
    return f"{number:.1f} GB"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
