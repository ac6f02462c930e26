"""The run screen's aids to a review: viewed marks and their commit, the test, and weakened tests."""

from collections.abc import Sequence

from rich.text import Text

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.model.change import Change
from sssf.core.base.protocol.events import State
from sssf.core.base.protocol.review import ChecksKnown, CommitViewed, MarkViewed, RunTest, ViewedKnown
from sssf.core.base.text import name_or_count
from sssf.core.guard.content import version_of
from sssf.tui.background import Background
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, first_of, needs
from sssf.tui.screens.diffs import ChangeDocument
from sssf.tui.screens.run.changes import ChangeBrowser
from sssf.tui.screens.run.commands import RunCommands
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import joined, plain
from sssf.tui.wording import check_standing, one_line

# With more changes than this, weakened tests are looked for only once the agent has stopped.
_MOST_WHILE_RUNNING = 300
_NOTHING_VIEWED = ViewedKnown(frozenset(), frozenset())


class ReviewAids:
    """`bar` is a line for the screen to place under its header. It is hidden while it has nothing to say."""

    def __init__(self, screen: ActionScreen, handle: RunHandle, browser: ChangeBrowser, commands: RunCommands) -> None:
        self._screen = screen
        self._handle = handle
        self._state = handle.state
        self._browser = browser
        self._commands = commands
        self._diff = browser.panel.view
        self._searching = Background(screen)
        self._searched: list[Change] = []
        self._weakened: dict[str, str] = {}
        self.bar = Bar("checks", self._write_bar)
        self.bar.display = False

    def handlers(self) -> Handlers:
        is_live = needs(lambda: self._state.is_live, "no phase is under way")
        has_file = needs(lambda: self._chosen, "select a change of the agent's")
        has_marks = needs(lambda: self._marks.viewed - self._marks.committed, "nothing uncommitted is marked as viewed")
        return {
            "viewed": Handler(self._toggle_viewed, first_of(is_live, has_file), why_not_yet=self._browser.why_unsteady),
            "commit_viewed": Handler(self._ask_for_message, first_of(is_live, has_marks)),
            "test": Handler(self._test, is_live, lambda: "stop test" if self._is_testing else None),
        }

    @property
    def _marks(self) -> ViewedKnown:
        return self._state.latest(ViewedKnown) or _NOTHING_VIEWED

    @property
    def _chosen(self) -> list[Change]:
        return [
            change for change in self._browser.chosen if change.stands and change.file and not change.file.is_folder
        ]

    @property
    def _is_testing(self) -> bool:
        known = self._state.latest(ChecksKnown)
        is_a_check_phase = self._state.state is State.RUNNING and not self._screen.has_class("with-output")
        return bool(known and not is_a_check_phase and any(each.passed is None for each in known.checks))

    def refresh(self) -> None:
        """Call when events have come."""
        files = self._browser.files
        if (files.viewed, files.committed) != (self._marks.viewed, self._marks.committed):
            files.viewed, files.committed = self._marks.viewed, self._marks.committed
            self._diff.viewed = self._marks.viewed
            files.redraw()
            self._diff.refresh()
        changes = self._state.changes
        if changes is not self._searched and (self._state.due or len(changes) <= _MOST_WHILE_RUNNING):
            self._searched = changes
            self._searching.ask("weakened", lambda: self._weakened_in(changes), self._show_weakened)
        self.bar.display = bool(self._write_bar(0))

    def _weakened_in(self, changes: Sequence[Change]) -> dict[str, str]:
        """An earlier phase's notes stay in view, since a later phase's green check rests on them."""
        earlier = {c.path: c.weakened for changes in self._state.earlier_changes for c in changes if c.weakened}
        if not changes:
            return earlier
        from sssf.core.guard.weakening.changes import weakened_in

        return earlier | weakened_in(changes, self._handle.store)

    def _show_weakened(self, weakened: dict[str, str]) -> None:
        if weakened != self._weakened:
            self._weakened = self._browser.files.weakened = weakened
            self._browser.files.redraw()
            self._browser.load_diff()
            self.refresh()
            self._screen.update_bars()

    def _write_bar(self, width: int) -> Text:
        style = self._screen.palette.style
        known = self._state.latest(ChecksKnown)
        parts = [check_standing(vars(standing)) for standing in known.checks] if known else []
        if self._weakened:
            parts.append((f"tests weakened in {name_or_count(sorted(self._weakened))}", "warning"))
        # What is wrong comes first, since a narrow line is cut short.
        parts.sort(key=lambda part: part[1] == "good")
        return joined(*(plain(f" {words} ", style(ink, bold=ink != "good")) for words, ink in parts))

    def _toggle_viewed(self) -> None:
        document, chosen, store = self._diff.document, self._chosen, self._handle.store
        if isinstance(document, ChangeDocument) and [document.key] == [change.key for change in chosen]:
            hunk = self._diff.hunk if self._diff.has_focus and len(document.marks) > 1 else None
            self._toggle({document.path: tuple(document.marks if hunk is None else [document.marks[hunk]])})
        else:
            self._screen.background.ask(
                f"marks {chosen[0].key}",
                lambda: {change.path: tuple(version_of(change, store).marks) for change in chosen},
                self._toggle,
            )

    def _toggle(self, marks: dict[str, tuple[str, ...]]) -> None:
        are_set = all(self._marks.viewed.issuperset(each) for each in marks.values())
        said = (
            "Took the mark off." if are_set else f"Viewed. {self._screen.key('commit_viewed')} commits what is viewed."
        )
        self._commands.send(MarkViewed(marks, not are_set), lambda: self._screen.say(said))

    def _ask_for_message(self) -> None:
        screen, due = self._screen, self._state.due
        envelope = (due.envelope if due else None) or {}
        suggested = str(envelope.get("commit_message") or envelope.get("summary") or self._state.title)

        def commit(message: str) -> None:
            if message:
                screen.say("Committing…")
                self._commands.send(CommitViewed(message))
            else:
                screen.say("a commit needs a message", "refusal")

        hint = "Enter commits what is marked as viewed, through your hooks, and esc cancels."
        screen.ask("The commit's message", hint, one_line(suggested.partition("\n")[0], 72), commit)

    def _test(self) -> None:
        self._commands.send(RunTest(), self._show_output)

    def _show_output(self) -> None:
        """The output pane may have been hidden, as it is beside an agent's own screen."""
        self._screen.add_class("with-output")
