"""The reports of the latest runs, kept for `sssf wait`."""

from pathlib import Path
from typing import Any, NamedTuple

from sssf.core.base.json_file import JsonFile
from sssf.core.base.protocol.report import RunReport, Status

_KEPT = 100


class SavedReport(NamedTuple):
    """`report` is what `--json` prints."""

    exit_status: int
    report: dict[str, Any]


_FILE = JsonFile(SavedReport)


def forget(records: Path, run_id: str) -> None:
    """A run that is resumed has not ended."""
    (records / "endings" / f"{run_id}.json").unlink(missing_ok=True)


def save(records: Path, report: RunReport) -> None:
    folder = records / "endings"
    folder.mkdir(exist_ok=True)
    _FILE.write(folder / f"{report.run_id}.json", SavedReport(report.exit_status, report.json()))
    newest_first = sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime, reverse=True)
    for path in newest_first[_KEPT:]:
        path.unlink()


def load(records: Path, run_id: str) -> SavedReport | None:
    """None if it is not kept, or is damaged. The history still tells how the run ended."""
    return _FILE.read(records / "endings" / f"{run_id}.json")


def from_history(run: dict[str, Any]) -> SavedReport:
    """The history does not say which signal ended a run, so an interrupted one counts as failed."""
    report = {"error": None, **run}
    if run["status"] == Status.SUCCESS:
        return SavedReport(0, report)
    if run["status"] != Status.FAIL:
        report["error"] = "the run was interrupted. If its process was killed, run `sssf recover`."
    changes = run["phases"][-1]["changes"] if run["phases"] and run["status"] == Status.FAIL else []
    breached = any(change["breach"] and change["outcome"] != "waived" for change in changes)
    return SavedReport(3 if breached else 1, report)
