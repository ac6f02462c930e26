"""Text that was saved in another encoding has lost nothing."""

import codecs
from contextlib import suppress

# Those in which most of a line may lie outside ASCII.
_BEFORE_UNICODE = ("cp932", "euc_jp", "gb18030", "cp950", "cp949", "cp1251", "cp1252")
_BYTES_SAMPLED = 1 << 16


def in_utf_8(content: bytes) -> bytes:
    """Windows programs save text as UTF-16, which would otherwise be taken for binary, and each edit for a loss."""
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16", "replace").encode() if is_utf_16 else content


def in_one_encoding(work: bytes, now: bytes, *others: bytes) -> list[bytes]:
    """Nothing is guessed: an older encoding counts only if it turns lines of one version into those of the other."""
    versions = list(map(in_utf_8, (work, now, *others)))
    old = [each for each in versions[:2] if not _is_utf_8(each)]
    if len(old) != 1:
        return versions
    new = versions[0] if old[0] is versions[1] else versions[1]
    lines = {line.strip() for line in new.splitlines() if not line.isascii()}

    def shared(code: str) -> int:
        return len(lines.intersection(map(bytes.strip, _from(code, old[0][:_BYTES_SAMPLED]).splitlines())))

    if not lines or not shared(code := max(_BEFORE_UNICODE, key=shared)):
        return versions
    return [each if _is_utf_8(each) else _from(code, each) for each in versions]


def _is_utf_8(content: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        content.decode()
        return True
    return False


def _from(code: str, content: bytes) -> bytes:
    return content.decode(code, "surrogateescape").encode("utf-8", "surrogateescape")
