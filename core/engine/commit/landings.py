"""A landing is one action of the journal: its files, its commit and its index. Its proposal's status follows that."""

from sssf.core.base.errors import RefusedError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, actions, in_effect
from sssf.core.store.state.ledger import Document, Ledger
from sssf.core.store.tree.git import refs

TRAILER = "Sssf-"


@dataclass
class Landing(Document):
    """`id` is the proposal's, and `action` the one that writes its files. It is saved once the landing is whole."""

    KIND = "landing"

    id: str
    run: str
    action: str
    commit: str = ""


def landings(ledger: Ledger) -> dict[str, Landing | None]:
    """Map each proposal that has landed to its landing, or to None if an undo has taken that back."""
    if not (found := ledger.load(Landing)):
        return {}
    undone = {action.id for action in actions(ledger)} - in_effect(ledger)
    return {landing.id: None if landing.action in undone else landing for landing in found}


def branch_move(repo: GitDirs, before: str | None, after: str) -> Delta:
    """The delta that moves the current branch, or a detached HEAD."""
    return Delta(Kind.REF, f".git/{refs.branch_of(refs.read(repo))}", before, after, repo)


def latest_commit_of(workspace: Workspace, run: str, *revisions: str) -> str | None:
    line = f"^{TRAILER}Run: {run.replace('.', '[.]')}$"
    options = ("--max-count=1", "--first-parent", "--basic-regexp", f"--grep={line}")
    return git.line(git.attempt("rev-list", *options, *revisions, "--", cwd=workspace.root).stdout) or None


def refuse_partial_undo(workspace: Workspace, action: Action) -> None:
    """Raises if the action is a landing, or an undo of one, and its files could not move together with its commit."""
    by_id = {each.id: each for each in actions(workspace.ledger, run=action.run)}
    first = action
    while first.undoes in by_id:
        first = by_id[first.undoes]
    if first.verb != "land":
        return
    moves = [want for want in action.undoing if want.kind is Kind.REF and want.repo]
    for move in moves:
        assert move.repo
        now = refs.read(move.repo)
        if f".git/{refs.branch_of(now)}" != move.path or refs.head_commit(now) != move.before:
            raise RefusedError(
                "HEAD has moved since this landing, so an undo would drop later work. Use `git revert` on its commit."
            )
    # A landing by version 0.1.0 has only its files in the journal.
    is_known = any(landing.action == first.id for landing in workspace.ledger.load(Landing, run=action.run))
    if action.undoing and not moves and not is_known and (commit := latest_commit_of(workspace, action.run, "HEAD")):
        raise RefusedError(f"this landing cannot be undone with its commit. Use `git revert {commit[:10]}`.")
