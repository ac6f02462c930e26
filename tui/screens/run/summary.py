"""How the run ended."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult

from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.protocol.report import PhaseReport, Status
from sssf.core.base.protocol.run_state import RunState
from sssf.core.base.text import count
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen, Handler, Handlers
from sssf.tui.screens.run.wording import losses_in, phase_mark, verdict
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import joined, plain
from sssf.tui.widgets.prose import Page
from sssf.tui.wording import LETTERS, dollars, duration, fate, from_home, one_line

_MOST_PATHS = 30
_MOST_REASONS = 20


class SummaryScreen(ActionScreen, inherit_bindings=False):
    SCOPE = actions.SUMMARY
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, state: RunState) -> None:
        super().__init__()
        assert state.report
        self._state = state
        self._report = state.report
        self._page = Page("page", "Summary")

    def own_handlers(self) -> Handlers:
        """Here `q` leaves the run, although its screen is below."""
        return {
            "timeline": Handler(partial(self.supervisor.open_timeline, Path(self._state.root), self._state.run_id)),
            "quit": Handler(self.supervisor.leave_run),
        }

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield self._page
        yield from self.footer()

    def on_mount(self) -> None:
        self._page.show(self._write)

    def _header(self, width: int) -> Text:
        name = plain(f" run {self._report.run_id}  ", self.palette.style(bold=True))
        return joined(verdict(self._report, self.palette), name, one_line(self._state.title))

    def advice(self) -> Text:
        return plain(f"{self.key('back')} shows the run's diffs.", self.palette.style("muted"))

    def _write(self, width: int) -> Iterator[Text]:
        report = self._report
        column = max((len(phase.name) for phase in report.phases), default=0)
        for shown, phase in zip(self._state.phases, report.phases, strict=False):
            yield from self._phase(phase, shown.seconds, column)
        for line in (report.error or "").splitlines():
            yield plain(line, self.palette.style("breach", bold=True))
        yield Text()
        for command, purpose in self._next_steps():
            yield joined((command, self.palette.style("accent")), (f"  {purpose}", self.palette.style("muted")))

    def _phase(self, phase: PhaseReport, seconds: float, column: int) -> Iterator[Text]:
        style = self.palette.style
        mark, ink = phase_mark(phase)
        facts = "  ".join(filter(None, (f"{phase.agent:10}", duration(seconds), dollars(phase.cost))))
        commit = f"  committed {phase.details['commit'][:10]}" if "commit" in phase.details else ""
        name = plain(f"{phase.name:{column}}  ", style(bold=True))
        yield joined((f"{mark} ", style(ink, bold=True)), name, (facts, style("muted")), commit)
        listed = [c for c in phase.changes if not c.is_incidental and (c.breach or c.lost or not commit)]
        for change in listed[:_MOST_PATHS]:
            yield joined(f"    {LETTERS[change.kind]} {from_home(change.path)}  ", self._fate(change))
        if len(listed) > _MOST_PATHS:
            yield plain(f"    and {count(len(listed) - _MOST_PATHS, 'more path')}", style("muted"))
        for change in phase.changes:
            if change.operation and change.is_incidental and not commit:
                yield plain(f"    git {change.operation}", style("muted"))
            elif change.packages:
                yield plain(f"    packages: {change.packages}", style("muted"))
        for text in (*phase.reason.splitlines()[:_MOST_REASONS], *phase.warnings):
            yield plain(f"    {text}", style("warning"))

    def _fate(self, change: Change) -> Text:
        if change.is_open_loss:
            return plain(f" {fate(change)} ", self.palette.badge("warning"))
        if change.breach:
            return plain(fate(change), self.palette.style("good" if change.is_reverted else "breach", bold=True))
        return plain(fate(change), self.palette.style("muted" if change.outcome is Outcome.KEPT else "good"))

    def _next_steps(self) -> Iterator[tuple[str, str]]:
        report = self._report
        yield f"sssf show {report.run_id} --patch", "the whole record"
        if report.status is not Status.SUCCESS and self._state.steps:
            yield f"sssf resume {report.run_id}", "go on from the failed phase"
        changed = any(change.stands and not change.in_copy for phase in report.phases for change in phase.changes)
        if changed or losses_in(*report.phases):
            yield f"sssf restore {report.run_id}", "put the files back as they were"
