"""The user's drafts that a commit of the agent's took in, and that someone else's checkout then took out of the files.

Once a draft is committed, git takes it for safe, and removes it from the files as someone switches or resets.
"""

from collections.abc import Iterator
from contextlib import suppress

from sssf.core.base.errors import GitError
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.work_tree import WorkTreeVersions
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Edit


def swept_drafts(moves: Moves, tree: WorkTreeVersions) -> dict[str, list[Edit]]:
    """By commit, oldest first."""
    found: dict[str, list[Edit]] = {}
    # A prune may have taken a commit that no look had held.
    with suppress(GitError):
        for commit, edits in _checked_out_since(moves):
            found[commit] = list(filter(None, (tree.draft_in(edit) for edit in edits if edit.new)))
    return found


def _checked_out_since(moves: Moves) -> Iterator[tuple[str, list[Edit]]]:
    """Each commit of the agent's, with its edits to the paths that someone else's switch or reset has changed."""
    commits = moves.commits
    made = [move for move in moves.head_log if move.message.startswith("commit")]
    theirs = moves.others_head_log if made else set()
    checkouts = (move for move in theirs if move.old and not move.makes_a_commit and move.message != refs.OUR_MESSAGE)
    if paths := {path for move in checkouts for path in commits.between(move.old, move.new)}:
        for move in (move for move in made if move not in theirs):
            edits = commits.between(next(iter(commits.parents(move.new)), None), move.new)
            yield move.new, [edits[path] for path in paths & edits.keys()]
