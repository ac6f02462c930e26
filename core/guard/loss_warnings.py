"""What to tell the user about a phase's losses."""

import shlex
from collections.abc import Iterator, Sequence

from sssf.core.guard.change import DISCARDED, Change, Outcome
from sssf.core.policy.boundary import Rule
from sssf.core.text import count

_MOST_NAMED = 20


def loss_warnings(changes: Sequence[Change], run: str) -> Iterator[str]:
    """For changes that have their final outcomes. A flood of losses ends in one line for the rest."""
    standing = [change for change in changes if change.lost and not change.is_reverted and not change.in_copy]
    standing = [change for change in standing if change.outcome is not Outcome.MINE]
    for change in standing[:_MOST_NAMED]:
        yield _warning(change, run)
    if rest := standing[_MOST_NAMED:]:
        unheld = sum(len(change.unheld) for change in rest)
        caveat = f", apart from {count(unheld, 'path')} that are not held" if unheld else ""
        yield f"LOST: {count(len(rest), 'more path')}. `sssf restore {run}` puts back all that the run changed{caveat}."


def _warning(change: Change, run: str) -> str:
    text = f"LOST: {change.path}. {change.note}".strip()
    if change.verdict.rule not in (Rule.IGNORED, Rule.IN_USE, Rule.HOME, Rule.GIT):
        text += f" ({DISCARDED})"
    if change.path in change.unheld:
        return text
    words = ["sssf", "restore", run, *(["--"] if change.path.startswith("-") else []), change.path]
    return f"{text} Get {'the rest' if change.unheld else 'it'} back with: {shlex.join(words)}"
