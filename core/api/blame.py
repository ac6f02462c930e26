"""Who wrote each line of a file: the run, the prompt, the tool call and the program."""

import io
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from sssf.core.api.history import History, Past, Row
from sssf.core.base.errors import UsageError
from sssf.core.base.model.change import Author
from sssf.core.base.model.diff import TextDiff, is_binary, parse_patch
from sssf.core.base.model.origin import Origin
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode, size, storable
from sssf.core.history.blame import Claim, LastCommit, PhasePatch, claims_on
from sssf.core.history.rows import writes_from

LARGEST = 8 << 20
_BLAMED = re.compile(rb"^([0-9a-f]{40,64}) \d+ (\d+) (\d+)\n(.*?)^filename (.*?)$", re.MULTILINE | re.DOTALL)


def blame(root: Path, history: History, path: str) -> list[Row]:
    """A row for each line of the file as it is now in the work tree."""
    lines = list(io.BytesIO(_read(root, path)))
    commits, names = _commits(root, path, len(lines))
    claims = claims_on(lines, commits, list(_patches(history, {path, *names})))
    for index, claim in _of_the_live_phase(root, history, path, lines):
        claims[index] = claim
    return [_row(number, *each) for number, each in enumerate(zip(lines, commits, claims, strict=True), 1)]


def _read(root: Path, path: str) -> bytes:
    place = root / path
    if place.is_symlink() or not place.is_file():
        raise UsageError(f"{path} is not a file in the work tree. `sssf why` tells what became of one.")
    if place.stat().st_size > LARGEST:
        raise UsageError(f"{path} is over the limit of {size(LARGEST)} for blame")
    if is_binary(content := place.read_bytes()):
        raise UsageError(f"{path} is a binary file. `sssf why` lists the runs that changed it.")
    return content


def _row(number: int, line: bytes, commit: LastCommit | None, claim: Claim | None) -> Row:
    row: Row = {"line": number, "text": storable(decode(line.rstrip(b"\r\n"))), "author": Author.OTHER}
    row["commit"] = commit.id if commit else None
    if claim:
        row |= {"run_id": claim.patch.run, "model": claim.patch.model or None}
        row |= {name: value or None for name, value in vars(claim.origin).items()}
    return row


def _commits(root: Path, path: str, length: int) -> tuple[list[LastCommit | None], set[str]]:
    """The commit of each line that has one, and the names that the file has had."""
    blamed = git.attempt("blame", "--incremental", "--ignore-revs-file=", "--", path, cwd=root).stdout
    blocks = [block for block in _BLAMED.findall(blamed) if block[0].strip(b"0")]
    ids = b"\n".join({block[0] for block in blocks})
    known = {}
    options = ("--no-walk", "--stdin", "--no-show-signature", "-z", "--format=%H %ct%n%B")
    for entry in decode(git.git("log", *options, cwd=root, stdin=ids)).split("\0")[:-1] if ids else ():
        commit, at = entry.partition("\n")[0].split()
        # A squash leaves trailers in the middle of its message.
        known[commit] = LastCommit(commit, int(at), frozenset(re.findall(r"(?m)^\s*Sssf-Run: (\S+)", entry)))
    commits: list[LastCommit | None] = [None] * length
    for commit_id, first, count, _, _ in blocks:
        for index in range(int(first) - 1, min(length, int(first) - 1 + int(count))):
            commits[index] = known[decode(commit_id)]
    return commits, {_unquoted(block[4]) for block in _BLAMED.findall(blamed)}


def _unquoted(name: bytes) -> str:
    """Git writes an unusual name as a C string."""
    return decode(name[1:-1].decode("unicode_escape").encode("latin-1") if name.startswith(b'"') else name)


def _patches(history: History, names: set[str]) -> Iterator[PhasePatch]:
    waiting = sorted(names)
    while waiting:
        for row in history.patches_of(waiting.pop()):
            patch = _patch_of(row)
            if row["change"] == "added" and (earlier := _before_a_move(history, row["phase_id"], patch)):
                waiting += {earlier} - names
                names.add(earlier)
            yield patch


def _patch_of(row: Row) -> PhasePatch:
    origins: dict[int, Origin] = {}
    for write in writes_from(row["writes"]):
        origin = Origin(Author(write.author), write.prompt, write.tool_call, write.command)
        origins |= {number: origin for first, last in write.lines for number in range(first, last + 1)}
    origin = Origin(Author(row["author"]), row["prompt"], row["tool_call"], row["command"])
    started = datetime.fromisoformat(row["started_at"]).timestamp()
    return PhasePatch(row["run_id"], row["model"], started, parse_patch(row["diff"]), origin, origins, row["in_doubt"])


def _before_a_move(history: History, phase: str, patch: PhasePatch) -> str:
    """If the phase made this file out of one that it deleted, give the patch only what is new, and name that file."""
    added = [line.text for line in patch.lines if line.sign == "+"]
    most, found = len(set(added)) / 2, ""
    for path, diff in history.deleted_in(phase):
        removed = [line.text for line in parse_patch(diff) if line.sign == "-"]
        if (shared := len(set(removed).intersection(added))) > most:
            most, found = shared, path
            patch.lines = TextDiff.between(b"".join(removed), b"".join(added)).lines()
    return found


def _of_the_live_phase(root: Path, history: History, path: str, lines: list[bytes]) -> Iterator[tuple[int, Claim]]:
    """The trace gets a phase's patches when it ends. Until then its checkpoints have them."""
    for run in Past(root).runs(history, 20, everywhere=False):
        if run["root"] == str(root) and not run["ended_at"]:
            from sssf.core.api.checkpoints import Timeline

            timeline = Timeline(root, run["run_id"])
            patch = PhasePatch(run["run_id"], ", ".join(run["models"]), 0, [], Origin(), {})
            origins = timeline.origins_of_lines(path, b"".join(lines), only_last_phase=True)
            timeline.store.close()
            yield from ((index, Claim(patch, origin)) for index, origin in enumerate(origins) if origin)
