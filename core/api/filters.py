"""What people type to narrow the breach history."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sssf.core.base.errors import UsageError
from sssf.core.base.policy.patterns import PatternSet
from sssf.core.history.queries import Filter

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_TERM = re.compile(r'\b(agent|path|rule|outcome|since|until):("[^"]*"|\S*)')
IS_LOST = "is:lost"
_LOST = re.compile(rf"(?<!\S){IS_LOST}(?!\S)", re.IGNORECASE)


def _instant(text: str, end_of_day: bool) -> str:
    text = text.strip().lower()
    today = datetime.now().date()
    text = {"today": str(today), "yesterday": str(today - timedelta(1))}.get(text, text)
    try:
        if ago := re.fullmatch(r"(\d+) ?([mhdw])", text):
            when = datetime.now() - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        else:
            when = datetime.fromisoformat(text.upper().replace("/", "-"))
            if end_of_day and len(text) <= len("2026-03-01"):
                when += timedelta(days=1)
        return when.astimezone(UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a date. Use 2026-03-01, 2026-03-01T14:30, today, or an age: 7d") from None


def build(path: str = "", since: str = "", until: str = "", **words: str) -> Filter:
    try:
        matches = PatternSet([path]).matches if path else None
    except ValueError as error:
        raise UsageError(str(error)) from error
    dates = {"since": since and _instant(since, False), "until": until and _instant(until, True)}
    return Filter(path=matches, **dates, **words)


def typed(lost: bool = False, text: str = "", **terms: str) -> str:
    """A filter as someone would type it in the history screen."""
    words = [f'{key}:"{value}"' if " " in value else f"{key}:{value}" for key, value in terms.items() if value]
    return " ".join(filter(None, [IS_LOST if lost else "", *words, text]))


def split_lost(query: str) -> tuple[bool, str]:
    """Whether it asks for losses, and the rest of it."""
    rest = _LOST.sub("", query).strip()
    return rest != query.strip(), rest


def parse(query: str) -> Filter:
    """Read a query such as `agent:scout path:src/ since:7d some words`."""
    terms = {name: value.strip('"') for name, value in _TERM.findall(query)}
    return replace(build(**terms), text=_TERM.sub("", query).strip())
