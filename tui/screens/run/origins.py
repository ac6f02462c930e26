"""Saying which prompt, tool call and program made the hunk under the cursor."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from sssf.core.base.model.change import Author
from sssf.core.base.model.diff import Line
from sssf.core.base.model.origin import Origin, name_of_calls, program_beside
from sssf.core.base.protocol.run_state import RunState
from sssf.tui.background import Background
from sssf.tui.screens.base import ActionScreen
from sssf.tui.screens.diffs import ChangeDocument
from sssf.tui.widgets.diffview import DiffView
from sssf.tui.wording import AUTHORS, one_line

if TYPE_CHECKING:
    from sssf.core.api.checkpoints import Timeline


class HunkOrigins:
    """The run's checkpoints are read only while the diff has the focus, and off the UI thread."""

    def __init__(self, screen: ActionScreen, state: RunState, diff: DiffView) -> None:
        self._screen = screen
        self._state = state
        self._diff = diff
        self._background = Background(screen)
        self._timeline: Timeline | None = None
        self._of_lines: tuple[ChangeDocument, list[Origin | None]] | None = None
        self._asked: tuple[ChangeDocument, Line] | None = None
        self._words: Callable[[int], str] = lambda width: ""

    def words(self, width: int) -> str:
        """Empty unless the cursor is in a diff."""
        document, line = self._diff.document, self._changed_line()
        if not (self._diff.has_focus and isinstance(document, ChangeDocument) and line):
            self._asked = None
            self._words = lambda width: ""
        elif not self._asked or self._asked[0] is not document or self._asked[1] != line:
            self._asked = (document, line)
            self._background.ask("origin", lambda: self._origin_of(document, line), self._show)
        return self._words(width)

    def _changed_line(self) -> Line | None:
        """The one under the cursor, or else the first that its hunk adds, or else removes."""
        if not self._diff.has_focus or ((line := self._diff.current) and line.sign in "+-"):
            return self._diff.current
        hunk = self._diff.hunk
        changed = [line for line in self._diff.document.lines if line.hunk == hunk and line.sign in "+-"]
        return min(changed, key=lambda line: line.sign, default=None)

    def _origin_of(self, document: ChangeDocument, line: Line) -> Origin:
        from sssf.core.api.checkpoints import Timeline

        change = document.change
        of_the_file = Origin(change.author, "", name_of_calls(change.calls), change.command)
        if change.author is Author.OTHER or change.in_copy or not document.diff:
            return of_the_file
        if not self._timeline or self._timeline.is_outdated():
            if self._timeline:
                self._timeline.store.close()
            self._timeline = Timeline(Path(self._state.root), self._state.run_id)
            self._of_lines = None
        if line.sign == "-":
            return self._timeline.remover_of(change.path, line.text) or of_the_file
        if not self._of_lines or self._of_lines[0] is not document:
            self._of_lines = (document, self._timeline.origins_of_lines(change.path, document.diff.new.data))
        return self._of_lines[1][line.new - 1] or of_the_file

    def _show(self, origin: Origin) -> None:
        start = AUTHORS[Author.OTHER] if origin.author is Author.OTHER else f"{origin.author}, run {self._state.run_id}"
        program = program_beside(origin.tool_call, origin.command)
        is_news = program not in origin.tool_call
        parts = list(filter(None, (origin.prompt, origin.tool_call, program if is_news else "")))
        self._words = lambda width: " · ".join([start, *_sharing(parts, width - len(start))])
        self._screen.update_bars()


def _sharing(parts: list[str], width: int) -> list[str]:
    """Cut the longest ones short, until all fit."""
    longest = max(map(len, parts), default=0)
    while longest > 10 and sum(min(len(part), longest) + 3 for part in parts) > width:
        longest -= 1
    return [one_line(part, longest) for part in parts]
