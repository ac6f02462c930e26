"""What the screens that have a list and a diff share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sssf.core.api.changes import CONTEXT, Change, Span, Store, describe
from sssf.tui.background import Background
from sssf.tui.screens.base import ActionScreen
from sssf.tui.widgets import syntax
from sssf.tui.widgets.diffview import DiffView, Document
from sssf.tui.widgets.lines import Lines

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_CONTEXTS = (CONTEXT, 10, 30, 100, 10**9)


class ChangeDocument(Document):
    """With `hunks`, one of them can be reverted: they are of the very bytes of `change`."""

    change: Change
    hunks: list[list[Span]]


def document_of(change: Change, store: Store, context: int, unmask_key: str | None) -> ChangeDocument:
    """With an `unmask_key`, a secret's content is left unread."""
    words = []
    if change.breach:
        words.append((f"BREACH: {change.verdict.reason}", "muted" if change.outcome else "breach"))
    if change.lost and change.is_reverted:
        words.append(("This had been lost, and has been put back.", "good"))
    elif change.lost and change.unheld:
        words.append(("LOST, and not all of it is held.", "warning"))
    elif change.lost:
        words.append(("LOST. It is held, and a revert or `sssf restore` brings it back.", "warning"))
    elif change.is_reverted:
        words.append(("Reverted. This is what the agent had done.", "good"))
    if change.problem:
        words.append((f"Not restored: {change.problem}", "warning"))
    if change.calls:
        during = "Tried by" if change.outcome == "blocked" else "Appeared during"
        words.append((f"{during} {' or '.join(change.calls)}", "muted"))
    elif change.calls is not None:
        words.append(("No tool call that could write it was running.", "muted"))
    lines = []
    hunks = []
    if change.secret and unmask_key:
        words.append((f"This file may hold secrets. Press {unmask_key} to show its diff.", "text"))
    else:
        content = describe(change, store)
        words += ((text, "text") for text in content.words)
        if content.diff:
            lines = content.diff.lines(context)
            hunks = content.diff.hunks() if content.exact else []
    document = ChangeDocument(change.key, change.path, change.path, words, lines)
    document.change = change
    document.hunks = hunks
    return document


class DiffScreen(ActionScreen, inherit_bindings=False):
    """Subclasses give `lead`, the list that drives the diff; `load_diff`; and `filter`."""

    ALLOW_IN_MAXIMIZED_VIEW = "#header, #status, #keys"
    ESCAPE_TO_MINIMIZE = False

    def __init__(self) -> None:
        super().__init__()
        self.diff = DiffView()
        self.context = CONTEXT
        self.unmasked = False
        self._lexing = Background(self, self.say)
        self._lexers: dict[str, Lexer | None] = {}

    @property
    def lead(self) -> Lines:
        raise NotImplementedError

    def load_diff(self) -> None:
        raise NotImplementedError

    def filter(self) -> None:
        raise NotImplementedError

    def show_later(self, build: Callable[[], Document]) -> None:
        self.background.ask("diff", build, self.show_now)

    def show_now(self, document: Document) -> None:
        """The diff does not wait for its colours."""
        kind = syntax.kind_of(document.path)
        self.diff.show(document, self._lexers.get(kind))
        self.update_bars()

        def colour(lexer: "Lexer | None") -> None:
            self._lexers[kind] = lexer
            if syntax.kind_of(self.diff.document.path) == kind:
                self.diff.colour_with(lexer)

        if document.lines and kind not in self._lexers:
            self.call_after_refresh(self._lexing.ask, "lexer", lambda: syntax.lexer_for(kind), colour)

    def why_not(self, action: str) -> str:
        if action in ("next_hunk", "previous_hunk", "side_by_side") and not self.diff.document.lines:
            return "no diff is shown"
        return "nothing has been searched for" if action == "next_match" and not self.diff.needle else ""

    def _go_to_hunk(self, step: int) -> None:
        line = self.diff.current
        # From the list, or from above a hunk's changes, the next stop is that same hunk.
        arriving = step > 0 and (not self.diff.has_focus or not line or line.sign == "@")
        if not self.diff.go_to_hunk((self.diff.hunk or 0) + step * (not arriving)):
            self.say(f"This is the {'last' if step > 0 else 'first'} hunk.")
        self._focus(self.diff)

    def _focus(self, pane: Lines) -> None:
        if self.maximized and self.maximized is not pane:
            self.minimize()
        self.set_focus(pane)

    def do_next_hunk(self) -> None:
        self._go_to_hunk(1)

    def do_previous_hunk(self) -> None:
        self._go_to_hunk(-1)

    def do_side_by_side(self) -> None:
        self.diff.toggle_sides()

    def do_left(self) -> None:
        self.diff.shift(-16)

    def do_right(self) -> None:
        self.diff.shift(16)

    def _step_context(self, step: int) -> None:
        self.context = _CONTEXTS[max(0, min(_CONTEXTS.index(self.context) + step, len(_CONTEXTS) - 1))]
        self.say("Showing the whole file." if self.context == _CONTEXTS[-1] else f"{self.context} lines of context.")
        self.load_diff()

    def do_more_context(self) -> None:
        self._step_context(1)

    def do_less_context(self) -> None:
        self._step_context(-1)

    def do_unmask(self) -> None:
        self.unmasked = not self.unmasked
        self.load_diff()

    def do_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)

    def do_open(self) -> None:
        self._focus(self.diff)

    def do_back(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.diff.has_focus:
            self.diff.needle = ""
            self._focus(self.lead)
        else:
            self.leave()

    def leave(self) -> None:
        super().do_back()

    def do_search(self) -> None:
        from sssf.tui.screens.dialogs import Ask

        def search(needle: str | None) -> None:
            self.diff.needle = needle or ""
            self.diff.refresh()
            if needle:
                self.do_next_match()

        if self.diff.has_focus:
            self.app.push_screen(
                Ask("Search the diff", f"{self.key('next_match')} goes to the next match.", self.diff.needle), search
            )
        else:
            self.filter()

    def do_next_match(self) -> None:
        self._focus(self.diff)
        if not self.diff.find_next():
            self.say(f"{self.diff.needle} is not in this diff.", "warning")
