"""Where a repository's history is, and finding runs in it. `sssf runs` loads little more than this."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sssf.core.base.errors import ConfigError, UsageError, explain
from sssf.core.base.state_home import state_home
from sssf.core.history.queries import Breach, Filter, History, Row, Summary
from sssf.core.history.rows import PathRow
from sssf.core.store.state import locks, places
from sssf.core.store.state.places import find_root, repository_folder, shared_trace

if TYPE_CHECKING:
    from sssf.core.config.loading import Config

__all__ = [
    "LAST",
    "Breach",
    "Filter",
    "History",
    "Past",
    "PathRow",
    "Row",
    "Summary",
    "find_root",
    "repository_folder",
    "root_of",
    "run_id",
    "workflow_name",
]

LAST = "last"


class Past(NamedTuple):
    """`other` is a database in SSSF's format. With no `root`, it is all there is, and nothing can be brought back."""

    root: Path | None
    other: Path | None = None
    config: "Config | None" = None

    @classmethod
    def of(cls, config: "Config") -> "Past":
        return cls(config.root, config.mirror if config.mirror and config.mirror.exists() else None, config)

    @classmethod
    def find(
        cls, database: Path | None, config_file: Path | None, warn: Callable[[str], None], with_config: bool = False
    ) -> "Past":
        """Open the given database, or else the current repository's history. The config is read only if needed."""
        from sssf.core.config.files import may_name_a_mirror

        if database:
            return cls(None, database)
        root = find_root()
        try:
            if not (with_config or config_file or may_name_a_mirror(root)):
                return cls(root)
            from sssf.core.config.loading import Config

            return cls.of(Config.load(root, config_file))
        except (ConfigError, OSError) as error:
            if config_file:
                raise
            # The history is most wanted just when an agent has broken something.
            warn(explain(error))
            return cls(root)

    def open(self) -> History:
        if not self.root:
            return History(None, self.other)
        folder, place = places.folder_and_place(self.root)
        return History(shared_trace(folder, place), self.other, here=folder.name)

    def runs(
        self,
        history: History,
        limit: int = -1,
        run: str | None = None,
        text: str = "",
        everywhere: bool = True,
        lost: bool = False,
    ) -> list[Row]:
        """Newest first. `root` is the work tree in which each worked, and `lost` counts what is still lost."""
        rows = history.runs(limit, run, text, everywhere, lost)
        home = state_home()
        checkouts = {row["checkout"] for row in rows if self.root and row["checkout"]}
        seen = {key: places.last_seen(home / key) for key in checkouts}
        for row in rows:
            key = row.pop("checkout")
            if place := seen.get(key):
                row["root"] = place.root
            # A run that the trace has as running, with no process behind it, was killed.
            if key in seen and row["status"] == "running" and not _is_live(home / key, row["run_id"]):
                row["status"] = _status_at_rest(history, row["run_id"])
        return rows

    def run_id(self, history: History, typed: str) -> str:
        """A run may be named by the start of its id, or as `last`: the latest that was started from this checkout."""
        found = history.run_ids(typed)
        if typed in found:
            return typed
        if typed == LAST:
            if not (latest := history.runs(1, everywhere=False)):
                raise UsageError("no run has been started from this checkout yet")
            return str(latest[0]["run_id"])
        if len(found) > 1:
            raise UsageError(f"{typed!r} could be {', '.join(found)}")
        if not found:
            raise UsageError(f"there is no run {typed!r}. See `sssf runs --all`.")
        return found[0]

    def why(self, history: History, path: str) -> tuple[list[Row], list[Row]]:
        """The commits of runs that changed a path, and the phases that did, in any of the repository's work trees."""
        from sssf.core.history.trailers import commits_of

        commits = list(commits_of(self.root, path)) if self.root and not Path(path).is_absolute() else []
        return commits, history.touching(path)


def _is_live(state: Path, run: str) -> bool:
    return locks.run_holder(run) in locks.holders_of(state)


def _status_at_rest(history: History, run: str) -> str:
    """Read again, since it may have ended properly between the first reading and the look at its lock."""
    status = str(history.runs(1, run)[0]["status"])
    return "interrupted" if status == "running" else status


def run_id(root: Path, typed: str) -> str:
    """The whole id of a run of ours, in any of the repository's work trees."""
    past = Past(root)
    with closing(past.open()) as history:
        return past.run_id(history, typed)


def root_of(root: Path, run: str) -> Path:
    """The work tree in which a run worked. It may be gone; what was kept of it can still be read through that path."""
    past = Past(root)
    with closing(past.open()) as history:
        rows = history.runs(1, run)
    if not rows or rows[0]["checkout"] == places.state_folder(root).name:
        return root
    if seen := places.last_seen(state_home() / rows[0]["checkout"]):
        return Path(seen.root)
    # With its state gone too, any work tree will say that nothing of the run is kept.
    noted = Path(rows[0]["root"] or root)
    return noted if noted.is_dir() else root


def workflow_name(stored: object) -> str:
    """The trace has SSSF's names, such as `adw_plan + adw_build`. People know their workflows without the prefix."""
    return " + ".join(name.removeprefix("adw_") for name in str(stored or "").split(" + "))
