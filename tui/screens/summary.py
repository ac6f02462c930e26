"""How the run ended."""

from collections.abc import Iterator

from rich.text import Text
from textual.app import ComposeResult

from sssf.core.guard.change import DISCARDED
from sssf.core.protocol.run_state import Progress
from sssf.core.text import count
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen
from sssf.tui.screens.run.wording import MARKS
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import joined, plain
from sssf.tui.widgets.prose import Page
from sssf.tui.wording import LETTERS, dollars, duration, one_line

_MOST_PATHS = 30


class SummaryScreen(ActionScreen, inherit_bindings=False):
    SCOPE = actions.SUMMARY
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        assert progress.report
        self._progress, self._report, self._page = progress, progress.report, Page("page", "Summary")

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield self._page
        yield from self.footer()

    def on_mount(self) -> None:
        self._page.show(self._write)

    def _header(self, width: int) -> Text:
        report = self._report
        badge = (f" {report.status.upper()} ", self.palette.badge(MARKS[report.status][1]))
        return joined(badge, (f" run {report.run_id}  ", self.palette.style(bold=True)), one_line(self._progress.title))

    def advice(self) -> Text:
        return plain(f"{self.key('back')} shows the run's diffs.", self.palette.style("muted"))

    def _write(self, width: int) -> Iterator[Text]:
        style, report = self.palette.style, self._report
        column = max((len(phase.name) for phase in report.phases), default=0)
        for shown, phase in zip(self._progress.phases, report.phases, strict=False):
            mark, ink = MARKS[phase.status]
            facts = "  ".join(filter(None, (f"{phase.agent:10}", duration(shown.seconds), dollars(phase.cost))))
            commit = f"  committed {phase.details['commit'][:10]}" if "commit" in phase.details else ""
            yield joined(
                (f"{mark} ", style(ink, bold=True)),
                (f"{phase.name:{column}}  ", style(bold=True)),
                (facts, style("muted")),
                commit,
            )
            listed = [change for change in phase.changes if not change.is_dim and (change.breach or not commit)]
            for change in listed[:_MOST_PATHS]:
                marks = (
                    (" BREACH" * change.breach, style("breach", bold=True)),
                    (f" {DISCARDED}" * change.lost, style("warning")),
                )
                outcome = (
                    f"  {change.outcome}",
                    style("muted" if change.outcome == "kept" else "good" if change.is_reverted else "warning"),
                )
                yield joined(f"    {LETTERS[change.kind]} {change.path}", *marks, outcome)
            if len(listed) > _MOST_PATHS:
                yield plain(f"    and {count(len(listed) - _MOST_PATHS, 'more path')}", style("muted"))
            lines = (phase.error or "").split("\n")
            reasons = [line for line in lines if line and not line.startswith("  - ") and not line.endswith("path(s):")]
            for text in (*reasons[:20], *phase.warnings):
                yield plain(f"    {text}", style("warning"))
        if report.error:
            yield plain(report.error, style("breach", bold=True))
        yield Text()
        yield joined((f"sssf show {report.run_id} --patch", style("accent")), ("  the whole record", style("muted")))
        if report.status != "success" and self._progress.steps:
            yield joined(
                (f"sssf resume {report.run_id}", style("accent")), ("  go on from the failed phase", style("muted"))
            )
        if any(change.stands and not change.in_copy for phase in report.phases for change in phase.changes):
            yield joined(
                (f"sssf restore {report.run_id}", style("accent")),
                ("  put the files back as they were", style("muted")),
            )

    def label(self, action: actions.Action) -> str:
        """Here `q` leaves the app, though the run's screen is below."""
        return action.label

    def do_quit(self) -> None:
        self.app.exit()
