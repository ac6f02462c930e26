"""The part of a screen that has lists and a diff, and the keys for moving about in it."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from textual.containers import Container

from sssf.core.base.errors import EXPECTED, explain
from sssf.core.base.model.change import Author, Change
from sssf.core.base.model.diff import CONTEXT, Span, TextDiff
from sssf.core.base.model.marks import Version
from sssf.core.base.model.origin import name_of_calls, program_beside
from sssf.core.guard.content import describe
from sssf.core.store.tree.store import Store
from sssf.tui.background import Background
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, needs
from sssf.tui.widgets import syntax
from sssf.tui.widgets.diffview import DiffDocument, DiffView
from sssf.tui.widgets.lines import Lines

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_CONTEXTS = (CONTEXT, 10, 30, 100, 10**9)


class ChangeDocument(DiffDocument):
    """With `hunks`, one of them can be reverted: they are of the very bytes of `change`."""

    change: Change
    hunks: list[list[Span]]
    diff: TextDiff | None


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
    if change.author is Author.OTHER:
        words.append(("Not the agent's. sssf neither reverts nor commits it.", "muted"))
    if change.command:
        first_line, *more = program_beside(name_of_calls(change.calls or None), change.command).split("\n")
        words.append((f"Last written by: {first_line}{' ...' if more else ''}", "muted"))
    if change.calls:
        during = "Tried by" if change.outcome == "blocked" else "Appeared during"
        words.append((f"{during} {' or '.join(change.calls)}", "muted"))
    elif change.calls is not None and not change.command:
        words.append(("No tool call that could write it was running.", "muted"))
    lines = []
    hunks = []
    diff = None
    if change.secret and unmask_key:
        words.append((f"This file may hold secrets. Press {unmask_key} to show its diff.", "text"))
    else:
        content = describe(change, store)
        words += ((text, "text") for text in content.words)
        if diff := content.diff:
            lines = diff.lines(context)
            hunks = diff.hunks() if content.exact else []
    document = ChangeDocument(change.key, change.path, change.path, words, lines)
    document.change = change
    document.hunks = hunks
    document.diff = diff
    if change.file:
        document.marks = Version(change.file, None if change.secret else diff).marks
    return document


class DiffPanel(Container):
    """The middle of a screen: its lists, and the diff of what is selected in them.

    `load` is called when the diff must be built again, and answers with `show`. `on_shown` hears of each that is drawn.
    """

    def __init__(
        self,
        screen: ActionScreen,
        *lists: Lines,
        load: Callable[[], None],
        on_shown: Callable[[DiffDocument], None] = lambda document: None,
    ) -> None:
        self.view = DiffView()
        super().__init__(Container(*lists, id="lists") if lists[1:] else lists[0], self.view, id="main")
        self._screen = screen
        self._first_list = lists[0]
        self._load = load
        self._on_shown = on_shown
        self._context_lines = CONTEXT
        self.is_unmasked = False
        self._lexing = Background(screen)
        self._lexers: dict[str, Lexer | None] = {}

    def handlers(self, filter: Callable[[], None] = lambda: None, leave: Callable[[], None] | None = None) -> Handlers:
        """`filter` is for the search key in a list, and `leave` for going back from the lists."""
        has_lines = needs(lambda: self.view.document.lines, "no diff is shown")
        return {
            "open": Handler(partial(self.focus_on, self.view)),
            "back": Handler(partial(self._go_back, leave or self._screen.close)),
            "search": Handler(lambda: self._search() if self.view.has_focus else filter()),
            "next_match": Handler(self._find_next, needs(lambda: self.view.needle, "nothing has been searched for")),
            "next_hunk": Handler(partial(self._go_to_hunk, 1), has_lines),
            "previous_hunk": Handler(partial(self._go_to_hunk, -1), has_lines),
            "side_by_side": Handler(self.view.toggle_sides, has_lines),
            "left": Handler(partial(self.view.shift, -16)),
            "right": Handler(partial(self.view.shift, 16)),
            "more_context": Handler(partial(self._step_context, 1)),
            "less_context": Handler(partial(self._step_context, -1)),
            "unmask": Handler(self._toggle_mask),
            "zoom": Handler(self._zoom),
        }

    def show(self, build: Callable[[], DiffDocument] = DiffDocument) -> None:
        """`build` runs off the UI thread. If it fails, the reason is shown in the diff's place."""

        def diff_or_reason() -> DiffDocument:
            try:
                return build()
            except EXPECTED as error:
                return DiffDocument(words=[(f"This diff cannot be shown: {explain(error)}", "warning")])

        self._screen.background.ask("diff", diff_or_reason, self._draw)

    def show_change(self, change: Change, store: Store, more: Callable[[ChangeDocument], None] | None = None) -> None:
        """`more` can add to the document, off the UI thread."""
        is_unmasked = self.is_unmasked and self.view.document.key == change.key
        unmask_key = None if is_unmasked else self._screen.key("unmask")
        context = self._context_lines

        def build() -> ChangeDocument:
            document = document_of(change, store, context, unmask_key)
            if more:
                more(document)
            return document

        self.show(build)

    def _draw(self, document: DiffDocument) -> None:
        """The diff does not wait for its colours."""
        kind = syntax.kind_of(document.path)
        self.view.show(document, self._lexers.get(kind))
        self._screen.update_bars()
        self._on_shown(document)

        def colour(lexer: "Lexer | None") -> None:
            self._lexers[kind] = lexer
            if syntax.kind_of(self.view.document.path) == kind:
                self.view.colour_with(lexer)

        if document.lines and kind not in self._lexers:
            self._screen.call_after_refresh(self._lexing.ask, "lexer", lambda: syntax.lexer_for(kind), colour)

    def focus_on(self, pane: Lines) -> None:
        if self._screen.maximized and self._screen.maximized is not pane:
            self._screen.minimize()
        self._screen.set_focus(pane)

    def _go_to_hunk(self, step: int) -> None:
        view = self.view
        line = view.current
        # From the list, or from above a hunk's changes, the next stop is that same hunk.
        arriving = step > 0 and (not view.has_focus or not line or line.sign == "@")
        if not view.go_to_hunk((view.hunk or 0) + step * (not arriving)):
            self._screen.say(f"This is the {'last' if step > 0 else 'first'} hunk.")
        self.focus_on(view)

    def _step_context(self, step: int) -> None:
        position = max(0, min(_CONTEXTS.index(self._context_lines) + step, len(_CONTEXTS) - 1))
        self._context_lines = lines = _CONTEXTS[position]
        self._screen.say("Showing the whole file." if lines == _CONTEXTS[-1] else f"{lines} lines of context.")
        self._load()

    def _toggle_mask(self) -> None:
        self.is_unmasked = not self.is_unmasked
        self._load()

    def _zoom(self) -> None:
        screen = self._screen
        if screen.maximized:
            screen.minimize()
        elif screen.focused:
            screen.maximize(screen.focused, container=False)

    def _go_back(self, leave: Callable[[], None]) -> None:
        if self._screen.maximized:
            self._screen.minimize()
        elif self.view.has_focus:
            self.view.needle = ""
            self.focus_on(self._first_list)
        else:
            leave()

    def _search(self) -> None:
        def search(needle: str) -> None:
            self.view.needle = needle
            self.view.refresh()
            if needle:
                self._find_next()

        hint = f"{self._screen.key('next_match')} goes to the next match."
        self._screen.ask("Search the diff", hint, self.view.needle, search)

    def _find_next(self) -> None:
        self.focus_on(self.view)
        if not self.view.find_next():
            self._screen.say(f"{self.view.needle} is not in this diff.", "warning")
