"""A run's checkpoints, what changed in each, and keys that go back to one."""

from functools import partial
from pathlib import Path

from rich.text import Text
from textual import on
from textual.app import ComposeResult

from sssf.core.api.checkpoints import Checkpoint, Moment, Rewound, Timeline
from sssf.core.base.model.change import Change
from sssf.core.base.text import count
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, first_of, needs
from sssf.tui.screens.diffs import ChangeDocument, DiffPanel
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.files import shortened
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.widgets.rows import RowList
from sssf.tui.wording import LETTERS, clock_time, one_line, origin_lines

_INKS = {Moment.PROMPT: "accent", Moment.TOOL: "text", Moment.SETTLED: "text"}
_BEFORE = (Moment.PROMPT, Moment.TOOL)


class TimelineScreen(ActionScreen, inherit_bindings=False):
    """With a `path`, it opens at that file's latest version."""

    SCOPE = actions.TIMELINE
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, root: Path, run: str, path: str = "") -> None:
        super().__init__()
        self._root = root
        self._run = run
        self._timeline: Timeline | None = None
        self._filter = ""
        self._to_now = False
        # The file whose versions are being stepped through.
        self._following = path
        # The checkpoint whose files are listed, which lags behind the cursor while they load.
        self._listed = 0
        self._rewinds: list[Rewound] = []
        self.checkpoints = RowList[Checkpoint](
            "entries", "Checkpoints", lambda each: each.number, self._draw_checkpoint
        )
        self.files = RowList[Change]("items", "Files", lambda change: change.path, self._draw_file)
        self._panel = DiffPanel(self, self.checkpoints, self.files, load=self._load_diff)

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield self._panel
        yield from self.footer()

    def on_mount(self) -> None:
        self.checkpoints.focus()
        self._reload()
        self.set_interval(1, self._reload)

    def _header(self, width: int) -> Text:
        left = joined((" TIMELINE ", self.palette.badge("accent")), f" run {self._run}")
        return spread(left, plain(f" {self._root.name} ", self.palette.style("muted")), width)

    def advice(self) -> Text:
        if not (checkpoint := self.checkpoints.selected):
            return Text()
        when = "just before this" if checkpoint.moment in _BEFORE else "at this"
        words = f"{self.key('restore_tree')} takes the tree back to how it was {when} {_noun(checkpoint)}."
        if self._has_written():
            words = f"{self.key('take_back_call')} takes back only this. {words}"
        return plain(words, self.palette.style("muted"))

    def _draw_checkpoint(self, checkpoint: Checkpoint, width: int) -> Text:
        style = self.palette.style
        ink = style(_INKS.get(checkpoint.moment, "muted"), bold=checkpoint.moment is Moment.PROMPT)
        left = joined((f"{checkpoint.number:>4} ", style("muted")), (f"{checkpoint.moment:<8}", ink))
        at = plain(f" {clock_time(checkpoint.at)}", style("muted"))
        assert self._timeline
        if checkpoint.moment is Moment.TOOL and not self._timeline.wrote(checkpoint.number):
            ink = style("muted")
        return spread(joined(left, (one_line(_about(checkpoint), width), ink)), at, width)

    def _draw_file(self, change: Change, width: int) -> Text:
        ink = self.palette.style("muted" if change.is_incidental else "text")
        return plain(f"{LETTERS[change.kind]} {shortened(change.path, width - 2)}", ink)

    def _reload(self) -> None:
        known = self._timeline

        def load() -> Timeline | None:
            if known and not known.is_outdated():
                return None
            timeline = Timeline(self._root, self._run)
            # The first such question may read files, and the rows ask it as they are drawn.
            timeline.origins_at(1)
            return timeline

        self.background.ask("timeline", load, self._show_timeline)

    def _show_timeline(self, timeline: Timeline | None) -> None:
        if not timeline:
            return
        is_first = self._timeline is None
        self._timeline = timeline
        self._list_checkpoints()
        if is_first:
            latest = (each.number for each in reversed(timeline.checkpoints) if _shows_files(timeline, each))
            versions = timeline.versions(self._following)
            self._select(versions[-1] if versions else next(latest, 0))
        self._list_files()

    def _list_checkpoints(self) -> None:
        everything = self._timeline.checkpoints[::-1] if self._timeline else []
        needle = self._filter.lower()
        if needle:
            self.checkpoints.empty = "Nothing matches."
            rows = [each for each in everything if needle in self._words_of(each).lower()]
        else:
            self.checkpoints.empty = "This run has no checkpoints: retention has dropped them, or it took none."
            rows = everything
        self.checkpoints.set_title(f"Checkpoints ({len(rows):,})")
        self.checkpoints.set_rows(rows)

    def _words_of(self, checkpoint: Checkpoint) -> str:
        assert self._timeline
        return " ".join([checkpoint.label, *checkpoint.paths, *self._timeline.wrote(checkpoint.number)])

    def _select(self, number: int) -> None:
        self.checkpoints.go_to(
            next((row for row, each in enumerate(self.checkpoints.rows) if each.number == number), 0)
        )

    def _list_files(self) -> None:
        timeline, checkpoint = self._timeline, self.checkpoints.selected
        if not (timeline and checkpoint):
            self.files.set_rows([])
            self._load_diff()
            return
        number = checkpoint.number
        if self._to_now:
            title, find = f"From {number} to now", timeline.changes_to_now
        elif self._following and self._following in checkpoint.paths:
            title, find = f"New at {number}", timeline.changes_at
        else:
            title, find = f"Changed in {number}", timeline.changes_in

        def show(changes: list[Change]) -> None:
            self.files.set_title(f"{title} ({len(changes):,})")
            self.files.empty = "Nothing changed."
            self.files.set_rows(changes, keep=self._listed == number)
            self._listed = number
            for row, change in enumerate(changes):
                if change.path == self._following:
                    self.files.go_to(row)
            self._load_diff()

        self.background.ask("files", lambda: find(number), show)

    @on(Lines.Moved)
    def _cursor_moved(self, event: Lines.Moved) -> None:
        self._panel.is_unmasked = False
        if event.pane is self.checkpoints:
            self._list_files()
        elif event.pane is self.files:
            if self.files.selected and self.files.selected.path != self._following:
                self._following = ""
            self._load_diff()

    def _load_diff(self) -> None:
        timeline, change = self._timeline, self.files.selected
        if timeline and change:
            self._panel.show_change(change, timeline.store, partial(_add_origin, timeline))
        else:
            self._panel.show()

    def own_handlers(self) -> Handlers:
        has_checkpoint = needs(lambda: self.checkpoints.selected, "no checkpoint is selected")
        has_file = needs(lambda: self.files.selected, "no file is selected")
        is_listed = needs(self._are_its_files_listed, "this checkpoint's files are still being listed")
        return self._panel.handlers(self._ask_for_filter) | {
            "take_back_call": Handler(
                self._take_back_call, needs(self._has_written, "select a call that wrote a file")
            ),
            "restore_file": Handler(self._restore_file, first_of(has_checkpoint, has_file, is_listed)),
            "restore_tree": Handler(self._restore_tree, has_checkpoint),
            "undo": Handler(self._undo, needs(lambda: self._rewinds, "nothing has been taken back here")),
            "to_now": Handler(self._toggle_to_now, has_checkpoint, lambda: "in it" if self._to_now else None),
            "older_version": Handler(partial(self._step_version, older=True), has_file),
            "newer_version": Handler(partial(self._step_version, older=False), has_file),
        }

    def _has_written(self) -> bool:
        checkpoint = self.checkpoints.selected
        return bool(self._timeline and checkpoint and self._timeline.wrote(checkpoint.number))

    def _are_its_files_listed(self) -> bool:
        return bool(self.checkpoints.selected and self.checkpoints.selected.number == self._listed)

    def _toggle_to_now(self) -> None:
        self._to_now = not self._to_now
        self._list_files()

    def _step_version(self, older: bool) -> None:
        assert self._timeline and self.files.selected
        self._following = self.files.selected.path
        here = self.checkpoints.selected.number if self.checkpoints.selected else 0
        versions = self._timeline.versions(self._following)
        further = [number for number in versions if (number < here if older else number > here)]
        if not further:
            self.say(f"{self._following} has no {'earlier' if older else 'later'} version in this run.")
            return
        number = further[-1] if older else further[0]
        self._filter = ""
        self._to_now = False
        self._list_checkpoints()
        self._select(number)
        self.say(f"Version {versions.index(number) + 1} of {len(versions)} of {self._following}.")

    def _restore_file(self) -> None:
        assert self.files.selected
        assert self.checkpoints.selected
        self._go_back([self.files.selected.path], self.checkpoints.selected.number)

    def _restore_tree(self) -> None:
        assert self.checkpoints.selected
        number = self.checkpoints.selected.number
        details = ("All that the agent changed since then goes back.", f"{self.key('undo')} undoes it.")
        self.confirm(f"Take the whole tree back to checkpoint {number}?", details, partial(self._go_back, [], number))

    def _go_back(self, paths: list[str], number: int) -> None:
        timeline = self._timeline
        assert timeline
        what = paths[0] if paths else "The tree"

        def show(rewound: Rewound) -> None:
            if rewound.changed:
                self._rewinds.append(rewound)
                self._report(rewound, f"{what} is back at checkpoint {number}. {self.key('undo')} undoes it.")
            else:
                self._report(rewound, f"{what} is already as it was at checkpoint {number}.")

        self.background.ask(f"back {number} {paths}", lambda: timeline.take_back(number, paths), show)

    def _take_back_call(self) -> None:
        timeline, checkpoint = self._timeline, self.checkpoints.selected
        assert timeline and checkpoint
        number = checkpoint.number

        def show(rewound: Rewound) -> None:
            if rewound.changed:
                self._rewinds.append(rewound)
                self._report(rewound, f"Took back {number}, and kept what came later. {self.key('undo')} undoes it.")
            else:
                self._report(rewound, f"What {number} wrote is gone already.")

        self.background.ask(f"call {number}", lambda: timeline.take_back_call(number), show)

    def _undo(self) -> None:
        timeline, last = self._timeline, self._rewinds.pop()
        assert timeline

        def show(undone: Rewound) -> None:
            self._report(undone, f"Undid that: {count(undone.changed, 'path')} as before.")

        self.background.ask(f"undo {last.action}", lambda: timeline.undo(last), show)

    def _report(self, rewound: Rewound, success: str) -> None:
        if rewound.problems:
            more = f", and {len(rewound.problems) - 1} more" if len(rewound.problems) > 1 else ""
            self.say(f"Made {count(rewound.changed, 'change')}, but {rewound.problems[0]}{more}.", "warning")
        else:
            self.say(success)
        self._list_files()

    def _ask_for_filter(self) -> None:
        def apply(text: str) -> None:
            self._filter = text
            self._list_checkpoints()
            self._list_files()

        self.ask("Filter the checkpoints", "Any part of a path or a label.", self._filter, apply)


def _shows_files(timeline: Timeline, checkpoint: Checkpoint) -> bool:
    return bool(timeline.wrote(checkpoint.number) if checkpoint.moment is Moment.TOOL else checkpoint.steps)


def _add_origin(timeline: Timeline, document: ChangeDocument) -> None:
    if (file := document.change.file) and (origin := timeline.origin_of(file)):
        document.words += ((line, "muted") for line in origin_lines(vars(origin)))


def _noun(checkpoint: Checkpoint) -> str:
    return {Moment.PROMPT: "prompt", Moment.TOOL: "call"}.get(checkpoint.moment, "checkpoint")


def _about(checkpoint: Checkpoint) -> str:
    if checkpoint.label:
        return checkpoint.label
    if checkpoint.moment in (Moment.START, Moment.END):
        return checkpoint.phase
    paths = checkpoint.paths
    return paths[0] if len(paths) == 1 else count(len(paths), "file")
