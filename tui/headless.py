"""A run as lines of text, for when there is no screen."""

import os
from collections.abc import Callable

from sssf.core.base.model.change import Author, Change
from sssf.core.base.policy.boundary import Rule
from sssf.core.base.protocol import events
from sssf.core.base.protocol.report import PhaseReport, RunReport, Status
from sssf.core.base.text import count, encode, name_or_count, visible
from sssf.tui import console
from sssf.tui.console import STDERR, STDOUT
from sssf.tui.wording import LETTERS, dollars, duration, fate

_MOST_LINES = 200
_MOST_BREACHES = 20
_PREFIXES = {"text": "", "tool": "> ", "command": "$ ", "failed": "  ! ", "error": "! "}


def _listed_as(change: Change) -> str:
    """The history of a repository that the agent made is one row."""
    checkout, folder, _ = change.path.partition("/.git/")
    is_new_history = folder and change.kind == "added" and change.verdict.rule is Rule.WRITES
    return f"{checkout}/.git" if is_new_history else change.path


def _has_news(report: PhaseReport) -> bool:
    """A CLI has already said why it failed."""
    has_failed_for_us = report.status is not Status.SUCCESS and not report.program_status
    return has_failed_for_us or any(change.operation or not change.is_incidental for change in report.changes)


class Headless:
    """Our own words go to stderr. The agent's stdout stays stdout, unless that is kept for JSON.

    If it `is_quiet`, a run in which nothing changed adds no word to the agent's own.
    """

    attended = False

    def __init__(
        self, json: bool = False, put: Callable[[int, bytes], None] = console.put, is_quiet: bool = False
    ) -> None:
        self._is_quiet = is_quiet
        self._agent_stdout = STDERR if json else STDOUT
        self._put = put
        self._passes_bytes = not json and not os.isatty(STDOUT)
        self._mid_line = False
        self._fifths = -1
        self._named_breaches: set[tuple[bool, str]] = set()

    def _write(self, text: str, colour: str | None = None, descriptor: int = STDERR) -> None:
        self._put(descriptor, console.rendered(text, descriptor, colour))

    def _say(self, text: str, colour: str | None = None) -> None:
        if self._mid_line:
            self._write("\n")
            self._mid_line = False
        self._write(f"sssf: {text}\n", colour)

    def notify(self, event: events.Event) -> None:
        match event:
            case events.OutputArrived():
                self._pass_on(event)
            case events.PhaseStarted() | events.SnapshotAdvanced() if self._is_quiet:
                pass
            case events.PhaseEnded(report) if self._is_quiet and not _has_news(report):
                self._take_back_breaches(report.changes)
            case events.RunEnded(report) if self._is_quiet and not (report.error or any(map(_has_news, report.phases))):
                pass
            case events.AgentActed(kind, text):
                descriptor = self._agent_stdout if kind == "text" else STDERR
                self._write(f"{_PREFIXES.get(kind, '! ')}{text}\n", descriptor=descriptor)
            case events.SnapshotAdvanced(done, total, unit) if total > 1000 and done * 5 // total != self._fifths:
                self._fifths = done * 5 // total
                self._say(f"snapshot [{'##' * self._fifths:10}] {done:,} of {total:,} {visible(unit)}")
            case events.PhaseStarted(name=name, in_copy=True, fenced=fenced):
                self._say(f"{name}: making a throwaway copy{' (fenced)' if fenced else ''}")
            case events.PhaseStarted(name=name, boundary=boundary, watching=watching, fenced=fenced):
                until = "; watching until Ctrl+C" if watching else ""
                fence = " (fenced)" if fenced else ""
                self._say(visible(f"{name}: {boundary.agent} may write {boundary.summary}{fence}{until}"))
            case events.CopyMade(boundary):
                self._say(visible(f"in the copy, {boundary.agent} may write {boundary.summary}"))
            case events.BreachDetected(changes):
                self._name_breaches(changes)
            case events.ChangesUpdated(changes):
                self._take_back_breaches(changes)
            case events.Noticed(text, "info"):
                self._say(visible(text))
            case events.Noticed(text):
                self._say(visible(f"warning: {text}"), "yellow")
            case events.PhaseEnded(report):
                self._take_back_breaches(report.changes)
                self._named_breaches.clear()
                self.phase_ended(report)
            case events.RunEnded(report):
                self.run_ended(report)

    def _pass_on(self, output: events.OutputArrived) -> None:
        if self._passes_bytes and not output.is_error:
            self._put(STDOUT, encode(output.text))
        else:
            self._write(output.text, descriptor=STDERR if output.is_error else self._agent_stdout)
        self._mid_line = not output.text.endswith("\n")

    def _name_breaches(self, changes: list[Change]) -> None:
        for change in changes[:_MOST_BREACHES]:
            self._named_breaches.add(change.key)
            self._say(visible(f"BREACH {change.path}: {change.verdict.reason}"), "red")
        if len(changes) > _MOST_BREACHES:
            self._say(f"BREACH and {len(changes) - _MOST_BREACHES:,} more", "red")

    def _take_back_breaches(self, changes: list[Change]) -> None:
        if not self._named_breaches:
            return
        gone = self._named_breaches - {change.key for change in changes if change.verdict.breach}
        others = {change.path for change in changes if change.author is Author.OTHER} if gone else ()
        self._named_breaches -= gone
        for _, path in sorted(gone):
            now = "is not the agent's" if path in others else "is as it was"
            self._say(visible(f"no longer a breach: {path} {now}"), "green")

    def phase_ended(self, report: PhaseReport) -> None:
        # A failed phase's error names each of its breaches.
        listed = [
            c for c in report.changes if not c.is_incidental and (c.is_open_loss or not (c.breach and report.error))
        ]
        facts = [duration(report.seconds), dollars(report.cost)]
        colour = "green" if report.status is Status.SUCCESS else "red"
        if losses := sum(change.is_open_loss for change in report.changes):
            facts.append(f"{losses:,} LOST")
            colour = "red"
        self._say(f"{report.name}: {report.status} ({', '.join(filter(None, facts))})", colour)
        rows = list(dict.fromkeys((LETTERS[change.kind], _listed_as(change), fate(change)) for change in listed))
        self._write(console.table(rows[:_MOST_LINES], "  "))
        if len(rows) > _MOST_LINES:
            self._write(f"  and {count(len(rows) - _MOST_LINES, 'more path')}; see `sssf show`\n")
        for change in report.changes:
            if change.operation:
                self._write(visible(f"  git: {change.operation}{' (undone)' if change.is_reverted else ''}") + "\n")
        for change in report.changes:
            if change.packages:
                self._write(visible(f"  packages in {change.path}: {change.packages}") + "\n")
        if outside := [c.path for c in report.changes if c.verdict.rule is Rule.HOME and c.replaced_ignored]:
            self._write(visible(f"  changed outside the work tree: {name_or_count(outside)}") + "\n")
        if others := [c.path for c in report.changes if c.verdict.rule is Rule.OTHERS and c.is_incidental]:
            self._write(visible(f"  not the agent's, and left alone: {name_or_count(others)}") + "\n")
        if report.error:
            self._write(f"{report.error}\n", "red")

    def recap(self, report: RunReport, names_work: bool = False) -> None:
        """What stays in the terminal once the app has closed. A conversation ends with no summary to name its work."""
        for followed in report.followed:
            self.recap(followed, names_work)
        for phase in report.phases:
            if phase is report.phases[-1] and phase.error:
                self._write(f"{phase.error}\n", "red")
            for warning in phase.warnings:
                self.notify(events.Noticed(warning, "warning"))
        self.run_ended(report)
        changes = (change for phase in report.phases for change in phase.changes)
        if names_work and (paths := sorted({change.path for change in changes if change.stands and change.file})):
            run = report.run_id
            then = f"`sssf land {run}` brings it here" if report.branch else f"`sssf restore {run}` takes it back"
            self._say(visible(f"it changed {name_or_count(paths)}. `sssf diff {run}` shows that, and {then}."))

    def run_ended(self, report: RunReport) -> None:
        if report.error:
            self._say(report.error, "red")
        changes = [change for phase in report.phases for change in phase.changes if not change.in_copy]
        text = f"run {report.run_id}: {report.status}"
        losses = sum(change.is_open_loss for change in changes)
        if losses:
            text += f", with {count(losses, 'path')} LOST. See `sssf show {report.run_id}`"
        if report.status is not Status.SUCCESS and any(change.is_reverted for change in changes):
            there = f" in {visible(report.worktree)}" if report.worktree else ""
            text += f". `sssf undo`{there} takes back the last revert."
        self._say(text, "red" if losses else None)
