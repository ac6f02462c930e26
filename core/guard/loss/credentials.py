"""Whether a file of settings has lost a key or a password, as when a template is copied over it.

By their words, its lines were only edited.
"""

from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.diff import is_binary
from sssf.core.base.secrets import named_credentials_in
from sssf.core.base.text import decode, encode
from sssf.core.guard.loss.gained_lines import GainedLines

LARGEST_SETTINGS = 1 << 16
# A placeholder seldom has a digit, and code has brackets or spaces.
_REAL = regex(r"(?=.*\d)[^\s()\[\]{}<>]{8,}")


def has_lost_one(before: bytes, now: bytes, gained: GainedLines) -> bool:
    """One that was renewed does not count, nor one that has been moved to another file."""
    if is_binary(before) or is_binary(now):
        return False
    gone = [each for each in _real_in(before) if each not in now]
    renewed = [each for each in _real_in(now) if each not in before]
    return len(gone) > len(renewed) and sum(not gained.include(each) for each in gone) > len(renewed)


def _real_in(settings: bytes) -> set[bytes]:
    return {encode(each) for each in named_credentials_in(decode(settings)) if _REAL.fullmatch(each)}
