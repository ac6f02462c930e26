"""The history of all of a repository's work trees: breaches, runs, a summary, and losses.

All of its queries run on one background thread.
"""

from collections.abc import Callable
from enum import StrEnum
from functools import cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from sssf.core.api import filters
from sssf.core.api.errors import RefusedError, SssfError
from sssf.core.api.history import Breach, History, Past, Row, Summary, root_of
from sssf.core.api.text import count
from sssf.tui import actions
from sssf.tui.screens.dialogs import Ask
from sssf.tui.screens.diffs import DiffScreen
from sssf.tui.screens.history import rows
from sssf.tui.screens.history.charts import charts
from sssf.tui.screens.history.rows import Item
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.diffview import Document
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.widgets.prose import Page
from sssf.tui.widgets.rows import RowList

if TYPE_CHECKING:
    from sssf.core.api.repair import Plan


class Tab(StrEnum):
    BREACHES = "breaches"
    RUNS = "runs"
    CHARTS = "charts"
    LOSSES = "losses"


PAGE = 200
_NAMES = {Tab.BREACHES: "Breaches", Tab.RUNS: "Runs", Tab.CHARTS: "Summary", Tab.LOSSES: "Lost"}
_EMPTY = {
    Tab.BREACHES: "No breaches are on record. `sssf demo` shows what one looks like.",
    Tab.RUNS: "No runs are on record. Start one with `sssf exec --writes src/ -- COMMAND`.",
    Tab.LOSSES: "No run has lost anything of yours.",
}
_SYNTAX = (
    "Words to search for, and any of agent:scout path:src/ rule:protected outcome:waived since:7d until:2026-03-01"
)
_RUN_SYNTAX = f"Any part of a run's request, workflow, status or id, and {filters.IS_LOST} for those with a loss."
_REPAIRS = ("bring_back", "restore_lost", "waive")
_LIST_ACTIONS = (*_REPAIRS, "search", "open", "next_hunk", "previous_hunk", "side_by_side", "zoom")


class HistoryScreen(DiffScreen, inherit_bindings=False):
    SCOPE = actions.HISTORY
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, past: Past, query: str = "") -> None:
        super().__init__()
        self._past = past
        wants_losses, self._query = filters.split_lost(query)
        self._tab = Tab.LOSSES if wants_losses else Tab.BREACHES
        self._limit = PAGE
        self._version = 0
        self._still_lost = 0
        # The entry whose paths are listed, which lags behind the cursor for a moment.
        self._listed: str | None = None
        self.entries = RowList[Breach | Row](
            "entries", "Breaches", rows.key_of, lambda row, width: rows.draw_entry(row, self.palette, width)
        )
        self.items = RowList[Item](
            "items", "Paths", lambda item: item.key, lambda row, width: rows.draw_item(row, self.palette, width)
        )
        self._charts = Page("page", "Summary")
        self._header = Bar("header", self._write_header)

    @cached_property
    def _history(self) -> History:
        return self._past.open()

    def compose(self) -> ComposeResult:
        yield self._header
        yield Container(Container(self.entries, self.items, id="lists"), self.diff, id="main")
        yield self._charts
        yield from self.footer()

    def on_mount(self) -> None:
        self._switch(self._tab)
        self.set_interval(1, lambda: self.background.ask("version", lambda: self._history.version(), self._follow))

    def on_unmount(self) -> None:
        self.background.ask("close", lambda: self._history.close(), lambda _: None)

    def _follow(self, version: int) -> None:
        """Another terminal's run appears as it happens."""
        if version != self._version:
            self._version = version
            self._load()

    @property
    def lead(self) -> Lines:
        return self.entries

    def _write_header(self, width: int) -> Text:
        line = Text()
        self._header.targets = []
        for tab, name in _NAMES.items():
            style = self.palette.badge("accent") if tab is self._tab else self.palette.style("muted")
            if tab is Tab.LOSSES and self._still_lost:
                name = f"LOST ({self._still_lost:,})"
                style = style if tab is self._tab else self.palette.badge("warning")
            start = line.cell_len
            line = joined(line, (f" {self.key(f'show_{tab}')} {name} ", style), " ")
            self._header.targets.append((range(start, line.cell_len), partial(self._show, tab)))
        source = self._past.root or self._past.other
        return spread(line, plain(f" {source.name if source else ''} ", self.palette.style("muted")), width)

    def _show(self, tab: Tab) -> None:
        """A filter is for the list that it was typed in."""
        if tab is not self._tab:
            self._query = ""
        self._switch(tab)

    def _switch(self, tab: Tab) -> None:
        self._tab = tab
        self._limit = PAGE
        self._listed = None
        self.minimize()
        self._charts.display = tab is Tab.CHARTS
        self.query_one("#main").display = tab is not Tab.CHARTS
        self.set_class(tab is Tab.RUNS, "runs")
        self.items.set_title("Phases" if tab is Tab.RUNS else "Paths")
        (self._charts if tab is Tab.CHARTS else self.entries).focus()
        self._load(keep=False)
        self.update_bars()

    def _find(self, tab: Tab, query: str, limit: int) -> list[Breach] | list[Row]:
        if tab is Tab.RUNS:
            lost, text = filters.split_lost(query)
            return self._past.runs(self._history, limit, text=text, lost=lost)
        ask = self._history.losses if tab is Tab.LOSSES else self._history.breaches
        return ask(filters.parse(query), limit)

    def _load(self, keep: bool = True) -> None:
        tab = self._tab
        query = self._query
        limit = self._limit

        def show(found: list[Breach] | list[Row]) -> None:
            if tab is not self._tab:
                return
            self.entries.empty = f"Nothing matches. {self.key('back')} clears the filter." if query else _EMPTY[tab]
            number = f"{len(found):,}+" if len(found) >= limit else f"{len(found):,}"
            title = f"{_NAMES[tab]} ({number})"
            self.entries.set_title(f"{title} · {query}" if query else title)
            self.entries.set_rows(found, keep)
            self._load_items(keep)

        if tab is Tab.CHARTS:
            self.background.ask("charts", lambda: self._history.summary(), self._show_charts)
        else:
            self.background.ask("entries" if keep else "other entries", lambda: self._find(tab, query, limit), show)
        self.background.ask("still lost", lambda: self._history.still_lost(), self._show_still_lost)

    def _show_still_lost(self, number: int) -> None:
        self._still_lost = number
        self.update_bars()

    def _show_charts(self, summary: Summary) -> None:
        config = self.supervisor.config
        writes = {name: config.agent(name).writes for name in config.agent_names} if config else {}
        self._charts.show(lambda width: charts(summary, writes, self.palette, width))

    def _load_items(self, keep: bool) -> None:
        entry = self.entries.selected

        def show(items: list[Item]) -> None:
            self._listed = rows.key_of(entry) if entry else None
            self.items.set_rows(items, keep)
            self.load_diff()

        self.background.ask("items", lambda: rows.items_of(entry, self._history) if entry else [], show)

    def load_diff(self) -> None:
        item = self.items.selected
        key = self.key("restore_lost")
        self.show_later(lambda: rows.document_of(item, self._history, key) if item else Document())

    def on_lines_moved(self, event: Lines.Moved) -> None:
        if event.pane is self.items:
            self.load_diff()
        elif event.pane is self.entries:
            self._load_items(keep=False)
            if self.entries.length >= self._limit and self.entries.cursor > self._limit - 50:
                self._limit *= 2
                self._load()

    def _chosen_losses(self) -> list[Item]:
        """The selected path or, with the first list or a phase selected, all that are listed under it."""
        selected = self.items.selected
        if self.entries.has_focus or not selected:
            return [item for item in self.items.rows if item.is_lost]
        if selected.phase:
            return [item for item in self.items.rows if item.is_lost and item.phase_id == selected.phase_id]
        return [selected] if selected.is_lost else []

    def why_not(self, action: str) -> str:
        if action in _LIST_ACTIONS and self._tab is Tab.CHARTS:
            return "that is for the lists"
        if action in _REPAIRS:
            entry = self.entries.selected
            if not self._past.root:
                return "this is only a database, with no work tree"
            if entry and rows.key_of(entry) != self._listed:
                return "its paths have not been drawn yet"
        item = self.items.selected
        if action == "bring_back" and not (item and item.path and item.path.outcome in ("restored", "removed")):
            return "select a path that sssf reverted"
        if action in ("restore_lost", "waive") and not self._chosen_losses():
            return "select something that is LOST"
        if action == "timeline" and not (self.entries.selected and self._past.root and self._tab is not Tab.CHARTS):
            return "select a run of this repository"
        return super().why_not(action)

    def do_timeline(self) -> None:
        entry = self.entries.selected
        root = self._past.root
        assert entry and root
        run = entry.run_id if isinstance(entry, Breach) else entry["run_id"]
        self.background.ask("root", lambda: root_of(root, run), lambda there: self.supervisor.open_timeline(there, run))

    def do_show_breaches(self) -> None:
        self._show(Tab.BREACHES)

    def do_show_runs(self) -> None:
        self._show(Tab.RUNS)

    def do_show_charts(self) -> None:
        self._show(Tab.CHARTS)

    def do_show_losses(self) -> None:
        self._show(Tab.LOSSES)

    def do_open(self) -> None:
        self._focus(self.items if self.entries.has_focus else self.diff)

    def filter(self) -> None:
        def apply(text: str | None) -> None:
            if text is None:
                return
            try:
                filters.parse(text)
            except SssfError as error:
                self.say(str(error), "refusal")
                return
            wants_losses, rest = filters.split_lost(text)
            if wants_losses and self._tab is not Tab.RUNS:
                self._query = rest
                self._switch(Tab.LOSSES)
            else:
                self._query = text
                self._load(keep=False)

        hint = _RUN_SYNTAX if self._tab is Tab.RUNS else _SYNTAX
        self.app.push_screen(Ask(f"Filter the {self._tab}", hint, self._query), apply)

    def leave(self) -> None:
        if self.items.has_focus:
            self._focus(self.entries)
        elif self._query:
            self._query = ""
            self._load()
        else:
            super().leave()

    def do_bring_back(self) -> None:
        item = self.items.selected
        root = self._past.root
        assert item and item.path and root
        path = item.path.path

        def bring_back() -> "Plan":
            from sssf.core.api import repair

            return repair.bring_back(root, item.run_id, item.phase_id, path, _refuse_if_in_use)

        self._repair(bring_back, path)

    def do_restore_lost(self) -> None:
        chosen = self._chosen_losses()
        paths = list(dict.fromkeys(item.path.path for item in chosen if item.path))
        root = self._past.root
        assert root

        def restore() -> "Plan":
            from sssf.core.api import repair

            return repair.restore(root, chosen[0].run_id, paths, _refuse_if_in_use)

        self._repair(restore, paths[0] if len(paths) == 1 else count(len(paths), "lost path"))

    def label(self, action: actions.Action) -> str:
        return "meant" if action.id == "waive" else super().label(action)

    def do_waive(self) -> None:
        chosen = self._chosen_losses()
        root = self._past.root
        assert root

        def accept() -> None:
            from sssf.core.api import repair

            for phase, items in groupby(chosen, lambda item: item.phase_id):
                repair.accept_losses(root, chosen[0].run_id, phase, [item.path.path for item in items if item.path])

        def tell(_: None) -> None:
            self.say(f"Noted the loss of {count(len(chosen), 'path')} as meant. It is held until retention drops it.")
            self._load()

        self.background.ask(f"waive {chosen[0].key}", accept, tell)

    def _repair(self, work: Callable[[], "Plan"], what: str) -> None:
        def tell(plan: "Plan") -> None:
            self.say(*_result(plan, what))
            self._load()

        self.background.ask(f"repair {what}", work, tell)


def _refuse_if_in_use(plan: "Plan") -> None:
    for path, process in plan.in_use.items():
        raise RefusedError(f"{process} has {path} open for writing. Stop that first.")


def _result(plan: "Plan", what: str) -> tuple[str, str]:
    """What to say, and how loudly."""
    for key, reason in plan.failures.items():
        others = f" Nor were {count(len(plan.failures) - 1, 'other')}." if len(plan.failures) > 1 else ""
        return f"{key.partition(':')[2]} was not brought back: {reason}.{others}", "warning"
    if plan.is_incomplete:
        return f"{plan.unheld[0]} was not held, so it cannot come back. All that was held is in place.", "warning"
    if not plan.listed:
        return f"{what} is already so.", "info"
    saved = " It had changed since, and that version is saved." if plan.changed_since else ""
    notes = "".join(f" Note: {note}." for note in plan.notes)
    return f"Brought back {what}.{saved} `sssf undo` takes this back.{notes}", "info"
