"""The operator for runs with no terminal: it reports, and leaves every decision to the policy."""

from sssf.core.guard.change import DISCARDED
from sssf.core.protocol import events
from sssf.core.protocol.report import PhaseReport, RunReport, Status
from sssf.core.text import count, visible
from sssf.tui import console
from sssf.tui.wording import LETTERS, dollars, duration

_MOST_LINES = 200
_PREFIXES = {"text": "", "tool": "> ", "command": "$ ", "failed": "  ! ", "error": "! "}


class Headless:
    """Our own words go to stderr. The agent's stdout stays stdout, unless that is kept for JSON."""

    attended = False

    def __init__(self, json: bool = False) -> None:
        self._json = json
        self._mid_line = False
        self._fifths = -1

    def _say(self, text: str, colour: str | None = None) -> None:
        console.say("\n" * self._mid_line + f"sssf: {text}", err=True, colour=colour)
        self._mid_line = False

    def notify(self, event: events.Event) -> None:
        match event:
            case events.OutputArrived(text, is_error):
                console.write(text, err=is_error or self._json)
                self._mid_line = not text.endswith("\n")
            case events.AgentActed(kind, text):
                console.say(_PREFIXES[kind] + text, err=self._json or kind != "text")
            case events.SnapshotAdvanced(done, total, unit) if total > 1000 and done * 5 // total != self._fifths:
                self._fifths = done * 5 // total
                self._say(f"snapshot [{'##' * self._fifths:10}] {done:,} of {total:,} {visible(unit)}")
            case events.PhaseStarted(name=name, in_copy=True):
                self._say(f"{name}: making a throwaway copy")
            case events.PhaseStarted(name=name, boundary=boundary, watching=watching):
                until = "; watching until Ctrl+C" * watching
                self._say(visible(f"{name}: {boundary.agent} may write {boundary.summary}{until}"))
            case events.CopyMade(boundary):
                self._say(visible(f"in the copy, {boundary.agent} may write {boundary.summary}"))
            case events.BreachDetected(changes):
                for change in changes[:20]:
                    self._say(visible(f"BREACH {change.path}: {change.verdict.reason}"), "red")
                if len(changes) > 20:
                    self._say(f"BREACH and {len(changes) - 20:,} more", "red")
            case events.Noticed(text, level):
                self._say(visible("warning: " * (level != "info") + text), None if level == "info" else "yellow")
            case events.PhaseEnded(report):
                self.phase_ended(report)
            case events.RunEnded(report):
                self.run_ended(report)

    def phase_ended(self, report: PhaseReport) -> None:
        # A failed phase's error names each of its breaches.
        listed = [c for c in report.changes if not c.is_dim and not (c.breach and report.error)]
        good = report.status is Status.SUCCESS
        facts = ", ".join(filter(None, [duration(report.seconds), dollars(report.cost)]))
        self._say(f"{report.name}: {report.status} ({facts})", "green" if good else "red")
        rows = [
            (LETTERS[c.kind], c.path, f"{c.outcome}{' BREACH' * c.breach}{f' {DISCARDED}' * c.lost}")
            for c in listed[:_MOST_LINES]
        ]
        console.say_table(rows, "  ", err=True)
        if len(listed) > _MOST_LINES:
            console.say(f"  and {count(len(listed) - _MOST_LINES, 'more path')}; see `sssf show`", err=True)
        if report.error:
            console.say(report.error, err=True, colour="red")

    def recap(self, report: RunReport) -> None:
        """What stays in the terminal once the app has closed."""
        for phase in report.phases:
            if phase is report.phases[-1] and phase.error:
                console.say(phase.error, err=True, colour="red")
            for warning in phase.warnings:
                self.notify(events.Noticed(warning, "warning"))
        self.run_ended(report)

    def run_ended(self, report: RunReport) -> None:
        if report.error:
            self._say(report.error, "red")
        reverted = any(change.is_reverted and not change.in_copy for phase in report.phases for change in phase.changes)
        hinting = reverted and report.status is not Status.SUCCESS
        self._say(f"run {report.run_id}: {report.status}" + ". `sssf undo` takes back the last revert." * hinting)
