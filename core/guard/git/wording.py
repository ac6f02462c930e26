"""What was done to a repository, in the words of someone who uses git."""

import re
from collections.abc import Iterator
from itertools import groupby

from sssf.core.base.text import count
from sssf.core.guard.git.moves import Moves
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.reflog import Move
from sssf.core.store.tree.git.refs import short

_MOST_PHRASES = 5
_COMMITTED = "committed on "
_IN_PROGRESS = {
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "BISECT_START": "a bisect",
    "sequencer": "a cherry-pick or revert",
}
# A message in HEAD's log, and its words. `{on}` is the branch that was checked out.
_PHRASES = (
    (r"commit \(amend\).*", "amended the last commit on {on}"),
    (r"commit \(merge\).*", "finished a merge into {on}"),
    (r"(?:commit \(cherry-pick\)|cherry-pick).*", "cherry-picked onto {on}"),
    (r"revert.*", "reverted a commit on {on}"),
    (r"(?:commit|am)\b.*", _COMMITTED + "{on}"),
    (r"pull\b.* \(start\):.*", "pulled into {on} with a rebase"),
    (r"pull\b.*: (?:Fast-forward|Merge made.*)", "pulled into {on}"),
    (r"rebase.* \(start\): checkout (?:refs/(?:remotes|heads)/)?(.+)", "rebased {on} onto {0}"),
    (r"merge (?:refs/(?:remotes|heads)/)?(.+?): .*", "merged {0} into {on}"),
    (r"reset: moving to (?!HEAD$)(.+)", "reset {on} to {0}"),
)


def of_head(moves: Moves, names: list[str], operation: str, has_ended: bool) -> str:
    """`names` are the refs that moved with HEAD, and `operation` the file that marks one as being in progress."""
    logged = _from_log(moves) if names else ()
    phrases = _folded([words for move, words in logged if move not in moves.others_head_log])
    phrases = phrases or [of_ref(moves, name, 0) for name in names if name not in moves.renamed]
    if operation:
        what = _IN_PROGRESS.get(operation, "a rebase")
        if not has_ended and phrases and (phrases[-1].startswith("rebased") or phrases[-1].endswith("a rebase")):
            phrases[-1] += ", stopped half-way"
        elif not has_ended:
            phrases.append(f"stopped half-way through {what}")
        elif not phrases:
            phrases.append(f"ended {what}")
    if len(phrases) > _MOST_PHRASES:
        phrases[1 : 2 - _MOST_PHRASES] = [f"{len(phrases) - _MOST_PHRASES + 1} more steps"]
    return ", ".join(phrases)


def _from_log(moves: Moves) -> Iterator[tuple[Move, str]]:
    on = short(refs.branch_of(moves.before))
    made = set()
    for move in _since_the_baseline(moves):
        if found := re.fullmatch(r"checkout: moving from \S+ to (\S+)", move.message):
            branch = refs.BRANCHES + found[1]
            is_branch = branch in moves.now or branch in moves.before or branch in moves.renamed
            is_new = is_branch and branch not in moves.before and branch not in made
            made.add(branch)
            if found[1] != on:
                yield move, f"made the branch {found[1]}" if is_new else f"switched to {short(found[1])}"
            on = short(found[1])
        elif found := re.fullmatch(r"Branch: renamed (\S+) to (\S+)", move.message):
            on = short(found[2])
            yield move, f"renamed {short(found[1])} to {on}"
        elif move.message.startswith("commit (initial)") and moves.old_head and (orphan := _new_branch_now(moves)):
            # Git logs no switch to a branch that has no commit yet.
            on = orphan
            yield move, f"began the branch {on} with no history"
        else:
            matches = ((re.fullmatch(pattern, move.message), words) for pattern, words in _PHRASES)
            yield from [(move, words.format(*map(short, found.groups()), on=on)) for found, words in matches if found][
                :1
            ]


def _new_branch_now(moves: Moves) -> str:
    branch = refs.branch_of(moves.now)
    return "" if branch in moves.before else short(branch)


def _since_the_baseline(moves: Moves) -> list[Move]:
    """Without what someone else did before, what sssf has put back, and a rebase that was given up."""
    log = moves.head_log
    has_moved = moves.old_head != moves.comparison.base.head
    found: list[Move] = []
    for move in log:
        if move.message.startswith("sssf") or (has_moved and move.new == moves.old_head != move.old):
            found = []
        elif "(abort)" in move.message:
            starts = [position for position, each in enumerate(found) if "(start)" in each.message]
            found = found[: starts[-1]] if starts else found
        else:
            found.append(move)
    return found


def _folded(phrases: list[str]) -> list[str]:
    folded = []
    for phrase, same in groupby(phrases):
        times = len(list(same))
        is_counted = times > 1 and phrase.startswith(_COMMITTED)
        folded.append(f"made {times} commits on {phrase.removeprefix(_COMMITTED)}" if is_counted else phrase)
    return folded


def of_ref(moves: Moves, name: str, commits: int) -> str:
    """For a ref on which the agent has so many commits."""
    before, now = moves.before.get(name), moves.now.get(name)
    if name == "HEAD":
        return f"switched to {short(str(now).removeprefix(refs.SYMBOLIC))}"
    if name == refs.STASH:
        made, gone = (len(moves.stashes_in(*pair)) for pair in ((moves.now, moves.before), (moves.before, moves.now)))
        words = ("stashed changes" if made else "", f"took {count(gone, 'stash')} off the list" if gone else "")
        return ", ".join(filter(None, words)) or "changed the stash"
    if old_name := next((old for old, new in moves.renamed.items() if new == name), ""):
        return f"renamed {short(old_name)} to {short(name)}"
    kind = "tag" if name.startswith(refs.TAGS) else "branch"
    if not now:
        return f"deleted the {kind} {short(name)}"
    if not before:
        return f"made the {kind} {short(name)}" + (f", with {count(commits, 'commit')}" if commits else "")
    return f"made {count(commits, 'commit')} on {short(name)}" if commits else f"moved {short(name)} to {now[:10]}"
