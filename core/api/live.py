"""Finding live runs, waiting for them and stopping them. Listing them loads nothing of the engine."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sssf.core.api.host.cards import Card, cards_at, live_cards
from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode, storable

if TYPE_CHECKING:
    from sssf.core.api.host.endings import SavedReport

VERSION = 1
LAST = "last"


@dataclass(frozen=True)
class LiveRun:
    """`branch` is empty if HEAD is detached."""

    card: Card
    branch: str = ""

    def json(self) -> dict[str, Any]:
        card = self.card
        return {
            "version": VERSION,
            "run_id": card.run_id,
            "state": card.state,
            "root": storable(card.root),
            "branch": storable(self.branch),
            "breaches": card.breaches,
            "losses": card.losses,
            "files": card.files,
            "needs": card.needs,
            "phase": card.phase,
            "agent": card.agent,
            "request": storable(card.title),
            "cost": card.cost or None,
            "pid": card.pid,
        }


def worktrees_of(root: Path) -> dict[str, str]:
    """Each work tree of the repository, with its branch. `root` is one, even if an agent has broken its `.git`."""
    branches = {str(root): ""}
    listing = git.attempt("worktree", "list", "--porcelain", cwd=root).stdout if root.is_dir() else b""
    for entry in decode(listing).split("\n\n"):
        fields = dict(line.split(" ", 1) for line in entry.splitlines() if " " in line)
        if "worktree" in fields:
            branches[str(Path(fields["worktree"]).resolve())] = fields.get("branch", "").removeprefix("refs/heads/")
    return branches


def live_runs(root: Path | None) -> list[LiveRun]:
    """The live runs in this repository's worktrees or, with None, all of the user's. Oldest first."""
    if not (cards := live_cards()):
        return []
    branches = worktrees_of(root) if root else {}
    if not root:
        for card in cards:
            if card.root not in branches:
                branches |= worktrees_of(Path(card.root))
    return [LiveRun(card, branches[card.root]) for card in cards if card.root in branches]


def runs_at(root: Path) -> list[LiveRun]:
    """Those in this work tree, oldest first."""
    return list(map(LiveRun, cards_at(root)))


def named(root: Path | None, typed: str) -> LiveRun | None:
    """Find a live run of this repository by the start of its id, or any live run by its whole id."""
    here = live_runs(root)
    found = [run for run in here if typed and typed in (run.card.run_id, run.card.first_run_id)]
    found = found or [run for run in here if typed and run.card.run_id.startswith(typed)]
    if len(found) > 1:
        raise UsageError(f"{typed!r} could be {', '.join(run.card.run_id for run in found)}")
    return found[0] if found else None


def stop(run: LiveRun) -> None:
    """Returns when it has ended."""
    from sssf.core.api.host.handle import stop_run

    stop_run(run.card)


def ending_of(root: Path, run_id: str) -> "SavedReport":
    """How a run that is not live ended. The history stands in for a report that is not kept."""
    from sssf.core.api.history import Past
    from sssf.core.api.host import endings
    from sssf.core.api.story import story_of
    from sssf.core.engine.workspace import Workspace

    with Workspace(root) as workspace:
        if ending := endings.load(workspace.trace_path.parent, run_id):
            return ending
    past = Past(root)
    with closing(past.open()) as history:
        if not history.run_ids(run_id):
            raise RefusedError(f"run {run_id} ended before it had a snapshot, so its agent was never started")
        return endings.from_history(story_of(past, history, run_id))


def refuse_if_agent(deed: str) -> None:
    """Stop an agent from accepting its own work. `deed` completes "an agent may not"."""
    from sssf.core.base.system import peers

    if peers.is_below_a_run():
        raise RefusedError(f"an agent may not {deed}. Use a terminal of your own.")
