"""Where a repository's history is, and one run of it as plain data."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sssf.core.guard.content import file_header
from sssf.core.history.queries import History, Row
from sssf.core.protocol.report import VERSION, Status, change_json
from sssf.core.state.workspace import Workspace, state_folder

if TYPE_CHECKING:
    from sssf.core.config.loading import Config


@dataclass(frozen=True)
class Past:
    """`other` is a database in SSSF's format. With no `root`, it is all there is, and nothing can be brought back."""

    root: Path | None
    other: Path | None
    config: "Config | None" = None

    @classmethod
    def of(cls, config: "Config") -> "Past":
        return cls(config.root, config.mirror if config.mirror and config.mirror.exists() else None, config)

    def open(self) -> History:
        if not self.root:
            return History(None, self.other)
        with Workspace(self.root) as workspace:
            return History(workspace.trace_path, self.other)

    def runs(self, history: History, limit: int = -1, run: str | None = None, text: str = "") -> list[Row]:
        """A run that the trace has as running, with no process behind it, was killed."""
        rows = history.runs(limit, run, text)
        if self.root and any(row["status"] == Status.RUNNING for row in rows):
            with Workspace(self.root) as workspace:
                killed = (
                    set() if workspace.is_busy() else {stored.run for stored in workspace.ledger.find(state="open")}
                )
            return [row | {"status": Status.INTERRUPTED} if row["run_id"] in killed else row for row in rows]
        return rows

    def describe(self, history: History, run: str, patch: bool = False, output: bool = False) -> Row:
        phases = history.phases(run)
        for phase in phases:
            key = phase["phase_id"]
            phase["changes"] = changes = []
            for row in history.changes(key, diffs=patch):
                change: dict[str, Any] = change_json(
                    row.path, row.change, row.breach, row.rule, row.discarded_work, row.outcome
                )
                change |= {"added": row.added, "removed": row.removed, "note": row.note, "tool_call": row.tool_call}
                if row.diff:
                    change["patch"] = (file_header(row.path, row.change) + row.diff).decode(errors="backslashreplace")
                changes.append(change)
            phase["decisions"] = history.decisions(key)
            phase["warnings"] = [
                note["message"] for _, note in history.notes(run, key) if note.get("level") == "warning"
            ]
            if output and self.root and (log := state_folder(self.root) / "output" / f"{key}.log").exists():
                phase["output"] = log.read_bytes().decode(errors="backslashreplace")
        return {"version": VERSION, **self.runs(history, 1, run)[0], "phases": phases}
