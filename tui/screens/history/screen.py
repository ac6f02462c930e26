"""The history of all of a repository's work trees: breaches, runs, a summary, and losses.

All of its queries run on one background thread.
"""

from collections.abc import Callable
from enum import StrEnum
from functools import cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING

from rich.text import Text
from textual import on
from textual.app import ComposeResult

from sssf.core.api import filters
from sssf.core.api.history import Breach, History, Past, Row, Summary, root_of
from sssf.core.base.errors import RefusedError, SssfError
from sssf.core.base.text import count
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, first_of, needs
from sssf.tui.screens.diffs import DiffPanel
from sssf.tui.screens.history import rows
from sssf.tui.screens.history.charts import charts
from sssf.tui.screens.history.rows import Item
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.diffview import DiffDocument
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
_FOR_THE_LISTS = ("search", "open", "next_hunk", "previous_hunk", "side_by_side", "zoom")


class HistoryScreen(ActionScreen, inherit_bindings=False):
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
        self._panel = DiffPanel(self, self.entries, self.items, load=self._load_diff)
        self._charts = Page("page", "Summary")
        self._header = Bar("header", self._write_header)

    @cached_property
    def _history(self) -> History:
        return self._past.open()

    def compose(self) -> ComposeResult:
        yield self._header
        yield self._panel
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
        self._panel.display = tab is not Tab.CHARTS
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
            self._load_diff()

        self.background.ask("items", lambda: rows.items_of(entry, self._history) if entry else [], show)

    def _load_diff(self) -> None:
        item = self.items.selected
        key = self.key("restore_lost")
        self._panel.show(lambda: rows.document_of(item, self._history, key) if item else DiffDocument())

    @on(Lines.Moved)
    def _cursor_moved(self, event: Lines.Moved) -> None:
        if event.pane is self.items:
            self._load_diff()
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

    def own_handlers(self) -> Handlers:
        on_a_list = needs(lambda: self._tab is not Tab.CHARTS, "that is for the lists")
        can_repair = first_of(
            on_a_list,
            needs(lambda: self._past.root, "this is only a database, with no work tree"),
            needs(self._are_its_paths_listed, "its paths have not been drawn yet"),
        )
        has_losses = first_of(can_repair, needs(self._chosen_losses, "select something that is LOST"))
        is_reverted = first_of(can_repair, needs(self._is_on_a_reverted_path, "select a path that sssf reverted"))
        has_run = needs(lambda: self.entries.selected and self._past.root, "select a run of this repository")
        handlers = self._panel.handlers(self._ask_for_filter, self._leave) | {"open": Handler(self._open)}
        for action in _FOR_THE_LISTS:
            handlers[action] = handlers[action]._replace(why_not=first_of(on_a_list, handlers[action].why_not))
        return handlers | {
            "bring_back": Handler(self._bring_back, is_reverted),
            "restore_lost": Handler(self._restore_lost, has_losses),
            "waive": Handler(self._waive, has_losses, lambda: "meant"),
            "timeline": Handler(self._open_timeline, first_of(on_a_list, has_run)),
            **{f"show_{tab}": Handler(partial(self._show, tab)) for tab in Tab},
        }

    def _are_its_paths_listed(self) -> bool:
        return not self.entries.selected or rows.key_of(self.entries.selected) == self._listed

    def _is_on_a_reverted_path(self) -> bool:
        item = self.items.selected
        return bool(item and item.path and item.path.outcome in ("restored", "removed"))

    def _open_timeline(self) -> None:
        entry = self.entries.selected
        root = self._past.root
        assert entry and root
        run = entry.run_id if isinstance(entry, Breach) else entry["run_id"]
        self.background.ask("root", lambda: root_of(root, run), lambda there: self.supervisor.open_timeline(there, run))

    def _open(self) -> None:
        self._panel.focus_on(self.items if self.entries.has_focus else self._panel.view)

    def _ask_for_filter(self) -> None:
        def apply(text: str) -> None:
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
        self.ask(f"Filter the {self._tab}", hint, self._query, apply)

    def _leave(self) -> None:
        if self.items.has_focus:
            self._panel.focus_on(self.entries)
        elif self._query:
            self._query = ""
            self._load()
        else:
            self.close()

    def _bring_back(self) -> None:
        item = self.items.selected
        root = self._past.root
        assert item and item.path and root
        path = item.path.path

        def bring_back() -> "Plan":
            from sssf.core.api import repair

            return repair.bring_back(root, item.run_id, item.phase_id, path, _refuse_if_in_use)

        self._repair(bring_back, path)

    def _restore_lost(self) -> None:
        chosen = self._chosen_losses()
        paths = list(dict.fromkeys(item.path.path for item in chosen if item.path))
        root = self._past.root
        assert root

        def restore() -> "Plan":
            from sssf.core.api import repair

            return repair.restore(root, chosen[0].run_id, paths, _refuse_if_in_use)

        self._repair(restore, paths[0] if len(paths) == 1 else count(len(paths), "lost path"))

    def _waive(self) -> None:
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
