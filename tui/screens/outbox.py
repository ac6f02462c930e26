"""The outbox: each record's diff, with keys to flush or discard it."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from sssf.core.config.loading import Config
from sssf.core.staging.outbox import FLUSHED, QUEUED, REJECTED, Outbox, Record
from sssf.core.state.workspace import Workspace, state_folder
from sssf.core.tree.store import Store
from sssf.tui import actions
from sssf.tui.screens.dialogs import Ask, Confirm
from sssf.tui.screens.diffs import DiffScreen, document_of
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.diffview import Document
from sssf.tui.widgets.files import shortened
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.widgets.rows import RowList
from sssf.tui.wording import LETTERS

_INKS = {QUEUED: "accent", REJECTED: "breach", FLUSHED: "good"}
_EMPTY = "The outbox is empty. Fill it with `sssf exec --outbox -- COMMAND`, or with `sssf outbox propose PATH`."


class OutboxScreen(DiffScreen, inherit_bindings=False):
    SCOPE = actions.OUTBOX
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config, self._used, self._filter = config, 0, ""
        self._store = Store(state_folder(config.root) / "store")
        self.records = RowList[Record]("files", "Records", lambda record: record.id, self._draw, _EMPTY)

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
        permit, muted = self._config.permit, self.palette.style("muted")
        roots = (
            "no permit file"
            if permit.write_roots is None
            else f"{permit.demo_id} may write {', '.join(permit.write_roots)}"
        )
        used = f" {self._used} of {permit.max_flush} flushes used " * (permit.max_flush is not None)
        return spread(joined((" OUTBOX ", self.palette.badge("accent")), f" {roots}"), plain(used, muted), width)

    def _draw(self, record: Record, width: int) -> Text:
        style = self.palette.style
        status = (f"{record.status:<10}", style(_INKS.get(record.status, "muted"), bold=True))
        path = f"{LETTERS[record.change.kind]} {shortened(record.delta.path, width - 21)}"
        return spread(joined(status, path), plain(f" {record.id}", style("muted")), width)

    def _work(self, deed: Callable[[Outbox], object] | None = None, done: str = "") -> None:
        known = self._config

        def work() -> tuple[Config, list[Record], int]:
            # A flush goes by the permit as it is now.
            config = Config.load(known.root, known.path) if deed else known
            with Workspace(config.root) as workspace:
                outbox = Outbox(workspace, config)
                if deed:
                    deed(outbox)
                return config, outbox.records(), outbox.used()

        def show(found: tuple[Config, list[Record], int]) -> None:
            before = self.records.selected
            self._config, records, self._used = found
            self.records.set_title(f"Records ({sum(record.status == QUEUED for record in records)} queued)")
            first = not self.records.rows
            self.records.set_rows(shown := [record for record in records if self._filter in record.delta.path.lower()])
            if first:
                self.records.go_to(next((index for index, record in enumerate(shown) if record.status == QUEUED), 0))
            if self.records.selected != before:
                self.load_diff()
            self.say(done) if done else self.update_bars()

        self.background.ask(done or "list", work, show)

    def on_lines_moved(self, event: Lines.Moved) -> None:
        if event.pane is self.records:
            self.unmasked = False
            self.load_diff()

    def load_diff(self) -> None:
        record, key = self.records.selected, None if self.unmasked else self.key("unmask")
        self.show_later(lambda: document_of(record.change, self._store, self.context, key) if record else Document())

    def why_not(self, action: str) -> str:
        record = self.records.selected
        if action in ("flush", "discard") and not (record and record.status == QUEUED):
            return f"this record is {record.status}" if record else "no record is selected"
        return super().why_not(action)

    def do_flush(self) -> None:
        if record := self.records.selected:
            self._work(
                lambda outbox: outbox.flush([record.id]), f"Flushed {record.delta.path}. `sssf undo` takes it back."
            )

    def do_discard(self) -> None:
        if record := self.records.selected:

            def discard(yes: bool | None) -> None:
                if yes:
                    self._work(lambda outbox: outbox.discard([record.id]), f"Discarded {record.delta.path}.")

            self.app.push_screen(Confirm("Discard this record?", f"{record.delta.path} will not be written."), discard)

    def filter(self) -> None:
        def apply(text: str | None) -> None:
            self._filter = self._filter if text is None else text.lower()
            self._work()

        self.app.push_screen(Ask("Filter the records", "Any part of a path.", self._filter), apply)
