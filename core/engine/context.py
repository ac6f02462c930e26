"""What the phases of one run share."""

from dataclasses import field
from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.protocol import events
from sssf.core.base.protocol.events import Operator
from sssf.core.base.protocol.report import RunReport
from sssf.core.base.secrets import Secrets
from sssf.core.base.text import decode, encode
from sssf.core.config.loading import Config
from sssf.core.engine.confinement import Confinement
from sssf.core.engine.controls import Controls
from sssf.core.engine.data_folder import data_folder, write_data
from sssf.core.engine.witnessing import Witnessing
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.history.writer import Trace
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.state.ledger import OPEN
from sssf.core.store.tree.archive import Snapshot

_LONGEST_TITLE = 200


@dataclass
class RunContext:
    """`origin` is the snapshot that has the user's own work, and `seq` the number of the latest phase."""

    workspace: Workspace
    config: Config
    operator: Operator
    controls: Controls
    trace: Trace
    snapshotter: Snapshotter
    record: RunRecord
    report: RunReport
    confinement: Confinement
    witnessing: Witnessing
    origin: Snapshot | None = None
    seq: int = 0
    # Paths and content ids that an earlier process of this run left uncommitted. They are not the user's work.
    inherited: set[tuple[str, str]] = field(default_factory=set)
    # Files as the user changed them in an earlier phase, such as between an agent's turns.
    users_versions: dict[str, Entry | None] = field(default_factory=dict)
    users_edits: dict[str, list[Delta]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def folder(self) -> Path:
        """SSSF's prompts take the run's id from this path, so it keeps this shape."""
        return data_folder(self.config, "sessions", self.id)

    @property
    def handoff(self) -> Path:
        return data_folder(self.config, "sessions", self.id, "context_handoff")

    @property
    def secrets(self) -> Secrets:
        return self.trace.secrets

    def write_data(self, path: Path, data: bytes, private: bool = False) -> None:
        """Write a file in the data folder, with the run's secrets hidden."""
        write_data(self.config, path, encode(self.secrets.hide(decode(data))), private)

    def save(self) -> None:
        self.record.secrets = sorted(self.secrets.fingerprints)
        self.record.save(self.workspace.ledger, OPEN)

    def announce(self) -> None:
        """Tell the operator that the events which follow are this run's."""
        record = self.record
        title = record.title or (f"{record.workflow}: {record.request}" if record.steps else record.request)
        started = events.RunStarted(
            run_id=self.id,
            title=self.secrets.hide_with_lookalikes(title),
            steps=tuple(record.steps[record.step :]),
            root=str(self.config.root),
            config_file=str(self.config.path) if self.config.path else None,
            store=str(self.workspace.store.folder),
            records=str(self.workspace.trace_path.parent),
        )
        self.operator.notify(started)

    def name(self, title: str) -> None:
        self.record.title = title
        self._announce_title()

    def _announce_title(self) -> None:
        """Call once the run's secrets are known."""
        shown = self.secrets.hide_with_lookalikes(self.record.title or self.record.request).strip()
        title = " ".join(shown.partition("\n")[0].split())[:_LONGEST_TITLE]
        self.report.title = title
        self.trace.name_run(self.id, title)
        if self.record.title:
            self.operator.notify(events.RunNamed(title))

    def progress(self, done: int, total: int, unit: str) -> None:
        self.controls.check()
        self.operator.notify(events.SnapshotAdvanced(done, total, unit))
