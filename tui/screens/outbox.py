"""The outbox: each record's diff, with keys to flush or discard it."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from sssf.core.api import outbox
from sssf.core.api.changes import Store
from sssf.core.api.outbox import Config, Listing, Record, RecordStatus
from sssf.core.api.text import count
from sssf.tui import actions
from sssf.tui.screens.dialogs import Ask, Confirm
from sssf.tui.screens.diffs import DiffScreen, document_of
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.diffview import Document
from sssf.tui.widgets.files import shortened
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.widgets.rows import RowList
from sssf.tui.wording import LETTERS

_INKS = {RecordStatus.QUEUED: "accent", RecordStatus.REJECTED: "breach", RecordStatus.FLUSHED: "good"}
_EMPTY = "The outbox is empty. Fill it with `sssf exec --outbox -- COMMAND`, or with `sssf outbox propose PATH`."


class OutboxScreen(DiffScreen, inherit_bindings=False):
    SCOPE = actions.OUTBOX
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config
        self._listing: Listing | None = None
        self._store: Store | None = None
        self._filter = ""
        self.records = RowList[Record]("files", "Records", lambda record: record.id, self._draw, "Reading the outbox.")

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield Container(self.records, self.diff, id="main")
        yield from self.footer()

    def on_mount(self) -> None:
        self.records.focus()
        self._work()
        self.set_interval(2, self._work)

    @property
    def lead(self) -> Lines:
        return self.records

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

    def _work(self, deed: Callable[[Config], str] | None = None, about: str = "list") -> None:
        """`deed` returns what to say of it."""
        known = self._config

        def work() -> tuple[Config, str, Listing]:
            # A flush goes by the permit as it is now.
            config = Config.load(known.root, known.path) if deed else known
            return config, deed(config) if deed else "", outbox.listing(config)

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
            self.load_diff()

    def on_lines_moved(self, event: Lines.Moved) -> None:
        if event.pane is self.records:
            self.unmasked = False
            self.load_diff()

    def load_diff(self) -> None:
        record = self.records.selected
        store = self._store
        key = None if self.unmasked else self.key("unmask")
        if record and store:
            self.show_later(lambda: document_of(record.change, store, self.context, key))
        else:
            self.show_later(Document)

    def why_not(self, action: str) -> str:
        record = self.records.selected
        if action in ("flush", "flush_run", "discard") and not (record and record.is_queued):
            return f"this record is {record.status}" if record else "no record is selected"
        if action == "flush_run" and record and not record.run:
            return "this record was proposed by itself, not by a run"
        return super().why_not(action)

    def _flush(self, what: str, ids: list[str]) -> None:
        def flush(config: Config) -> str:
            if outbox.flush(config, ids).warnings:
                return f"Flushed {what}. Some of its run's records are left behind."
            return f"Flushed {what}. `sssf undo` takes it back."

        self._work(flush, f"flush {ids}")

    def do_flush(self) -> None:
        if record := self.records.selected:
            self._flush(record.delta.path, [record.id])

    def do_flush_run(self) -> None:
        if (record := self.records.selected) and self._listing:
            ids = [each.id for each in self._listing.records if each.is_queued and each.run == record.run]
            what = f"{count(len(ids), 'record')} of run {record.run}"

            def answered(yes: bool | None) -> None:
                if yes:
                    self._flush(what, ids)

            self.app.push_screen(Confirm(f"Flush {what}?", "All of them land, or none."), answered)

    def do_discard(self) -> None:
        if record := self.records.selected:

            def discard(config: Config) -> str:
                outbox.discard(config, [record.id])
                return f"Discarded {record.delta.path}."

            def answered(yes: bool | None) -> None:
                if yes:
                    self._work(discard, f"discard {record.id}")

            self.app.push_screen(Confirm("Discard this record?", f"{record.delta.path} will not be written."), answered)

    def filter(self) -> None:
        def apply(text: str | None) -> None:
            self._filter = self._filter if text is None else text.lower()
            self._work()

        self.app.push_screen(Ask("Filter the records", "Any part of a path.", self._filter), apply)
