"""Changes to installed packages, told by their names."""

from collections.abc import Iterable, Mapping

_MOST_NAMED = 12
_PATCHED = " patched"

# By a package's name: its version before and after. One that is not installed has an empty version.
Changed = dict[str, tuple[str, str]]


def changes_between(before: Mapping[str, str], now: Mapping[str, str], patched: Iterable[str]) -> Changed:
    changed = {name: (before.get(name, ""), now.get(name, "")) for name in before.keys() | now.keys()}
    for name in patched:
        old, new = changed.get(name, ("", ""))
        changed[name] = (old, f"{new}{_PATCHED}") if old == new else (old, new)
    return {name: (old, new) for name, (old, new) in changed.items() if old != new}


def in_sequence(steps: Iterable[Changed]) -> Changed:
    """The net effect of changes that happened in this order."""
    net: Changed = {}
    for step in steps:
        net |= {name: (net.get(name, (old,))[0], new) for name, (old, new) in step.items()}
    return {name: (old, new) for name, (old, new) in net.items() if old != new}


def since(earlier: Changed, later: Changed) -> Changed:
    """Both count from the same start."""
    return in_sequence([{name: (new, old) for name, (old, new) in earlier.items()}, later])


def summary_of(changed: Changed) -> str:
    """Such as `+six, -ruff, freezegun patched`. In a long list, what was merely added is the first to be left out."""
    told = sorted(_in_words(name, old, new) for name, (old, new) in changed.items())
    named = ", ".join(words for _, words in sorted(told[::-1][:_MOST_NAMED]))
    return named if len(told) <= _MOST_NAMED else f"{named} and {len(told) - _MOST_NAMED:,} more"


def _in_words(name: str, old: str, new: str) -> tuple[int, str]:
    if new.endswith(_PATCHED):
        return 3, f"{name}{_PATCHED}"
    if old and new:
        return 2, f"{name} {old} → {new}"
    return (0, f"+{name}") if new else (1, f"-{name}")
