"""Telling a provider's rate limit from other errors, and how long to wait for it to pass."""

import random
import re
from collections.abc import Iterator

from sssf.core.base.lazy_regex import regex

_FIRST_SECONDS = 30
_LONGEST_SECONDS = 600
_PASSES = regex(
    r"\b(?:429|529)\b|rate.?limit|too many requests|overloaded|resource.exhausted|usage limit|hit your \w* ?limit",
    re.IGNORECASE,
)
# These come with status 429 too, and no wait mends them.
_STAYS = regex(r"insufficient.(?:quota|balance|credit)|credit balance|request too large", re.IGNORECASE)


def is_rate_limit(error: str) -> bool:
    return bool(_PASSES.search(error)) and not _STAYS.search(error)


def waits(total: float) -> Iterator[float]:
    """Seconds that add up to `total`. They vary, so that runs which met the limit together do not return together."""
    usual = _FIRST_SECONDS
    while total > 0:
        seconds = min(total, usual * random.uniform(0.75, 1))
        yield seconds
        total -= seconds
        usual = min(2 * usual, _LONGEST_SECONDS)
