"""The history: breaches, runs, and a summary. All of its queries run on one background thread."""

from functools import cached_property, partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from sssf.core.api import filters
from sssf.core.api.history import Past
from sssf.core.errors import RefusedError, SssfError
from sssf.core.history.queries import Breach, Filter, History, Row, Summary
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

PAGE = 200
_TABS = {"breaches": "Breaches", "runs": "Runs", "charts": "Summary"}
_EMPTY = {
    "breaches": "No breaches are on record. `sssf demo` shows what one looks like.",
    "runs": "No runs are on record. Start one with `sssf exec --writes src/ -- COMMAND`.",
}
_SYNTAX = (
    "Words to search for, and any of agent:scout path:src/ rule:protected outcome:waived since:7d until:2026-03-01"
)


class HistoryScreen(DiffScreen, inherit_bindings=False):
    SCOPE = actions.HISTORY
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, past: Past, query: str = "") -> None:
        super().__init__()
        self._past, self._query, self._tab, self._limit, self._version = past, query, "breaches", PAGE, 0
        self.entries = RowList[Breach | Row](
            "entries", "Breaches", rows.key_of, lambda row, width: rows.draw_entry(row, self.palette, width)
        )
        self.items = RowList[Item](
            "items", "Paths", lambda item: item.key, lambda row, width: rows.draw_item(row, self.palette, width)
        )
        self._charts, self._header = Page("page", "Summary"), Bar("header", self._write_header)

    @cached_property
    def _history(self) -> History:
        return self._past.open()

    def compose(self) -> ComposeResult:
        yield self._header
        yield Container(Container(self.entries, self.items, id="lists"), self.diff, id="main")
        yield self._charts
        yield from self.footer()

    def on_mount(self) -> None:
        self._switch("breaches")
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
        line, self._header.targets = Text(), []
        for tab, name in _TABS.items():
            style = self.palette.badge("accent") if tab == self._tab else self.palette.style("muted")
            start, line = line.cell_len, joined(line, (f" {self.key(f'show_{tab}')} {name} ", style), " ")
            self._header.targets.append((range(start, line.cell_len), partial(self._switch, tab)))
        source = self._past.root or self._past.other
        return spread(line, plain(f" {source.name if source else ''} ", self.palette.style("muted")), width)

    def _switch(self, tab: str) -> None:
        self._tab, self._limit = tab, PAGE
        self.minimize()
        self._charts.display, self.query_one("#main").display = tab == "charts", tab != "charts"
        self.set_class(tab == "runs", "runs")
        self.items.set_title("Phases" if tab == "runs" else "Paths")
        (self._charts if tab == "charts" else self.entries).focus()
        self._load(keep=False)
        self.update_bars()

    def _load(self, keep: bool = True) -> None:
        tab, query, limit = self._tab, self._query, self._limit
        if tab == "charts":
            self.background.ask("charts", lambda: self._history.summary(), self._show_charts)
            return

        def find() -> list[Breach] | list[Row]:
            if tab == "breaches":
                return self._history.breaches(filters.parse(query) if query else Filter(), limit)
            return self._past.runs(self._history, limit, text=query)

        def show(rows: list[Breach] | list[Row]) -> None:
            if tab == self._tab:
                self.entries.empty = f"Nothing matches. {self.key('back')} clears the filter." if query else _EMPTY[tab]
                self.entries.set_title(
                    f"{_TABS[tab]} ({len(rows):,}{'+' * (len(rows) >= limit)})" + f" · {query}" * bool(query)
                )
                self.entries.set_rows(rows, keep)
                self._load_items(keep)

        self.background.ask("entries" if keep else "other entries", find, show)

    def _show_charts(self, summary: Summary) -> None:
        config = self.supervisor.config
        writes = {name: config.agent(name).writes for name in config.agent_names} if config else {}
        self._charts.show(lambda width: charts(summary, writes, self.palette, width))

    def _load_items(self, keep: bool) -> None:
        entry = self.entries.selected

        def show(items: list[Item]) -> None:
            self.items.set_rows(items, keep)
            self.load_diff()

        self.background.ask("items", lambda: rows.items_of(entry, self._history) if entry else [], show)

    def load_diff(self) -> None:
        item = self.items.selected
        self.show_later(lambda: rows.document_of(item, self._history) if item else Document())

    def on_lines_moved(self, event: Lines.Moved) -> None:
        if event.pane is self.items:
            self.load_diff()
        elif event.pane is self.entries:
            self._load_items(keep=False)
            if self.entries.length >= self._limit and self.entries.cursor > self._limit - 50:
                self._limit *= 2
                self._load()

    def why_not(self, action: str) -> str:
        item = self.items.selected
        if (
            action in ("bring_back", "search", "open", "next_hunk", "previous_hunk", "side_by_side", "zoom")
            and self._tab == "charts"
        ):
            return "that is for the lists"
        if action == "bring_back" and not (
            item and item.path and item.path.outcome in ("restored", "removed") and self._past.root
        ):
            return "select a path that sssf reverted"
        if action == "timeline" and not (self.entries.selected and self._past.root and self._tab != "charts"):
            return "select a run of this repository"
        return super().why_not(action)

    def do_timeline(self) -> None:
        entry = self.entries.selected
        assert entry and self._past.root
        self.supervisor.open_timeline(self._past.root, entry.run_id if isinstance(entry, Breach) else entry["run_id"])

    def do_show_breaches(self) -> None:
        self._query = self._query * (self._tab == "breaches")
        self._switch("breaches")

    def do_show_runs(self) -> None:
        self._query = self._query * (self._tab == "runs")
        self._switch("runs")

    def do_show_charts(self) -> None:
        self._switch("charts")

    def do_open(self) -> None:
        self._focus(self.items if self.entries.has_focus else self.diff)

    def filter(self) -> None:
        def apply(text: str | None) -> None:
            try:
                if text is not None:
                    filters.parse(text)
                    self._query = text
                    self._load(keep=False)
            except SssfError as error:
                self.say(str(error), "refusal")

        hint = _SYNTAX if self._tab == "breaches" else "Any part of a run's request, workflow, status or id."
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
        item, root = self.items.selected, self._past.root
        assert item and item.path and root
        path = item.path.path

        def bring_back() -> str:
            from sssf.core.recovery import undoing
            from sssf.core.state.workspace import Workspace

            with Workspace(root) as workspace:
                plan = undoing.bring_back(workspace, item.phase_id, path, lambda plan: None)
            if plan.failures:
                raise RefusedError(f"{path} was not brought back: {next(iter(plan.failures.values()))}")
            saved = " It had changed since, and that version is saved." * bool(plan.changed_since)
            return (
                f"Brought back {path}.{saved} `sssf undo` takes this back." if plan.listed else f"{path} is already so."
            )

        self.background.ask("bring back", bring_back, self.say)
