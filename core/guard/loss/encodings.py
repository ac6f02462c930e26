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
    work, now = versions[:2]
    is_work_utf_8 = _is_utf_8(work)
    if is_work_utf_8 == _is_utf_8(now):
        return versions
    encoding = _encoding_of(now, like=work) if is_work_utf_8 else _encoding_of(work, like=now)
    return [_converted(each, encoding) if encoding and not _is_utf_8(each) else each for each in versions]


def _encoding_of(content: bytes, like: bytes) -> str:
    """The one in which it shares most lines with the UTF-8 text that it is `like`. Empty if it shares none in any."""
    if not (lines := {line.strip() for line in like.splitlines() if not line.isascii()}):
        return ""
    shared = {}
    for encoding in _BEFORE_UNICODE:
        sample = _converted(content[:_BYTES_SAMPLED], encoding)
        shared[encoding] = len(lines.intersection(map(bytes.strip, sample.splitlines())))
    best = max(shared, key=shared.__getitem__)
    return best if shared[best] else ""


def _is_utf_8(content: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        content.decode()
        return True
    return False


def _converted(content: bytes, encoding: str) -> bytes:
    return content.decode(encoding, "surrogateescape").encode("utf-8", "surrogateescape")
