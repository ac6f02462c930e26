"""Changed paths and their diffs, as a front end draws them."""

from sssf.core.base.model.change import Change, Outcome, Tally
from sssf.core.base.model.diff import CONTEXT, Line, Span, parse_patch
from sssf.core.guard.content import Content, describe
from sssf.core.store.tree.store import Store

__all__ = ["CONTEXT", "Change", "Content", "Line", "Outcome", "Span", "Store", "Tally", "describe", "parse_patch"]
