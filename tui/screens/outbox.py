"""The outbox: each record's diff, with keys to flush or discard it."""

from collections.abc import Callable
from functools import partial

from rich.text import Text
from textual import on
from textual.app import ComposeResult

from sssf.core.api import outbox
from sssf.core.api.outbox import Listing, Record, RecordStatus
from sssf.core.base.text import count
from sssf.core.config.loading import Config
from sssf.core.store.tree.store import Store
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, first_of, needs
from sssf.tui.screens.diffs import DiffPanel
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.files import shortened
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.widgets.rows import RowList
from sssf.tui.wording import LETTERS

_INKS = {RecordStatus.QUEUED: "accent", RecordStatus.REJECTED: "breach", RecordStatus.FLUSHED: "good"}
_EMPTY = "The outbox is empty. Fill it with `sssf exec --outbox -- COMMAND`, or with `sssf outbox propose PATH`."


class OutboxScreen(ActionScreen, inherit_bindings=False):
    SCOPE = actions.OUTBOX
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config
        self._listing: Listing | None = None
        self._store: Store | None = None
        self._filter = ""
        self.records = RowList[Record]("files", "Records", lambda record: record.id, self._draw, "Reading the outbox.")
        self._panel = DiffPanel(self, self.records, load=self._load_diff)

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield self._panel
        yield from self.footer()

    def on_mount(self) -> None:
        self.records.focus()
        self._work()
        self.set_interval(2, self._work)

    def _header(self, width: int) -> Text:
        permit = self._config.permit
        roots = "no permit file"
        if permit.write_roots is not None:
            roots = f"{permit.demo_id} may write {', '.join(permit.write_roots)}"
        used = ""
        if self._listing and permit.max_flush is not None:
            used = f" {self._listing.used} of {permit.max_flush} flushes used "
        title = joined((" OUTBOX ", self.palette.badge("accent")), f" {roots}")
        return spread(title, plain(used, self.palette.style("muted")), width)

    def _draw(self, record: Record, width: int) -> Text:
        style = self.palette.style
        status = (f"{record.status:<10}", style(_INKS.get(record.status, "muted"), bold=True))
        path = f"{LETTERS[record.change.kind]} {shortened(record.delta.path, width - 21)}"
        return spread(joined(status, path), plain(f" {record.id}", style("muted")), width)

    def _work(self, change: Callable[[Config], str] | None = None, about: str = "list") -> None:
        """Read the outbox again, after making a `change` to it. That returns what to tell the person."""
        known = self._config

        def work() -> tuple[Config, str, Listing]:
            # A flush goes by the permit as it is now.
            config = Config.load(known.root, known.path) if change else known
            return config, change(config) if change else "", outbox.listing(config)

        def show(found: tuple[Config, str, Listing]) -> None:
            self._config, done, self._listing = found
            self._store = self._store or self._listing.store
            self._show_records(self._listing.records)
            if done:
                self.say(done)
            else:
                self.update_bars()

        self.background.ask(about, work, show)

    def _show_records(self, records: list[Record]) -> None:
        self.records.empty = "No record matches the filter." if records else _EMPTY
        before = self.records.selected
        is_first = not self.records.rows
        shown = [record for record in records if self._filter in record.delta.path.lower()]
        self.records.set_title(f"Records ({sum(record.is_queued for record in records)} queued)")
        self.records.set_rows(shown)
        if is_first:
            self.records.go_to(next((index for index, record in enumerate(shown) if record.is_queued), 0))
        if self.records.selected != before:
            self._load_diff()

    @on(Lines.Moved)
    def _cursor_moved(self, event: Lines.Moved) -> None:
        if event.pane is self.records:
            self._panel.is_unmasked = False
            self._load_diff()

    def _load_diff(self) -> None:
        record = self.records.selected
        store = self._store
        if record and store:
            self._panel.show_change(record.change, store)
        else:
            self._panel.show()

    def own_handlers(self) -> Handlers:
        is_of_a_run = needs(lambda: self._record.run, "this record was proposed by itself, not by a run")
        return self._panel.handlers(self._ask_for_filter) | {
            "flush": Handler(lambda: self._flush(self._record.delta.path, [self._record.id]), self._why_not_queued),
            "flush_run": Handler(self._flush_run, first_of(self._why_not_queued, is_of_a_run)),
            "discard": Handler(self._discard, self._why_not_queued),
        }

    def _why_not_queued(self) -> str:
        if not (record := self.records.selected):
            return "no record is selected"
        return "" if record.is_queued else f"this record is {record.status}"

    @property
    def _record(self) -> Record:
        assert self.records.selected
        return self.records.selected

    def _flush(self, what: str, ids: list[str]) -> None:
        def flush(config: Config) -> str:
            if outbox.flush(config, ids).warnings:
                return f"Flushed {what}. Some of its run's records are left behind."
            return f"Flushed {what}. `sssf undo` takes it back."

        self._work(flush, f"flush {ids}")

    def _flush_run(self) -> None:
        assert self._listing
        run = self._record.run
        ids = [each.id for each in self._listing.records if each.is_queued and each.run == run]
        what = f"{count(len(ids), 'record')} of run {run}"
        self.confirm(f"Flush {what}?", ["All of them land, or none."], partial(self._flush, what, ids))

    def _discard(self) -> None:
        record = self._record

        def discard(config: Config) -> str:
            outbox.discard(config, [record.id])
            return f"Discarded {record.delta.path}."

        details = [f"{record.delta.path} will not be written."]
        self.confirm("Discard this record?", details, partial(self._work, discard, f"discard {record.id}"))

    def _ask_for_filter(self) -> None:
        def apply(text: str) -> None:
            self._filter = text.lower()
            self._work()

        self.ask("Filter the records", "Any part of a path.", self._filter, apply)
