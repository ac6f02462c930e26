"""The one question: whose is this change? Nothing else in sssf guesses."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import field, replace
from functools import lru_cache, partial

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, is_within_any, join, parent, same
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.base.policy.patterns import comparable
from sssf.core.base.system.witness.writes import LARGEST_COPY
from sssf.core.guard.authors.evidence import AuthorEvidence, Cause
from sssf.core.guard.authors.git_steps import GitSteps
from sssf.core.guard.authors.steps import UNKNOWN, Part, Separation, Step, is_same_version, parts_of, separate
from sssf.core.guard.authors.wiped_edits import IsWiped, WipedEdits
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.git import refs, settings
from sssf.core.store.tree.held import entry_at, moved
from sssf.core.store.tree.store import Store

_VERSION_CONTROL = ("git", "jj", "hg", "svn")


@dataclass
class Shares:
    """Some deltas, shared out. `others` lead from the baseline to where `agents` begin.

    `author` is that of `agents`, or OTHER if there are none. It `is_tangled` if someone else's edit overlaps the
    agent's. For `covered` and `wiped`, see `Separation`.
    """

    agents: list[Delta] = field(default_factory=list)
    others: list[Delta] = field(default_factory=list)
    author: Author = Author.OTHER
    command: str = ""
    is_tangled: bool = False
    covered: list[Delta] = field(default_factory=list)
    wiped: list[Delta] = field(default_factory=list)
    # Each edit by others to a file's content.
    edits: list[Delta] = field(default_factory=list)
    # Each version in which the agent left a file.
    written: list[Value] = field(default_factory=list)
    # From the last of those to now, if someone else has changed the file since.
    edited_since: Delta | None = None


class Authors:
    """For one guard. With no `evidence`, every change is taken for the agent's, and its author is `assumed`."""

    def __init__(
        self,
        root: str,
        snapshot: Snapshot,
        store: Store,
        evidence: AuthorEvidence | None,
        assumed: Author,
        is_wiped: IsWiped,
        folds_case: bool = False,
    ) -> None:
        self._root = root
        self._store = store
        self._algorithm = snapshot.algorithm
        self._assumed = assumed
        self._wiped_edits = WipedEdits(snapshot, store, is_wiped)
        self._folds_case = folds_case
        self._spellings: dict[str, str] = {}
        self.evidence = evidence
        repos = snapshot.repos.items() if evidence else ()
        self._git = {prefix: GitSteps(evidence, root, state) for prefix, state in repos if evidence}
        # What sssf itself last put at each path, until a checkpoint has taken note of it.
        self.put_back: dict[str, Value] = {}
        # Git's state, as it was last read, has the result of every step that had ended by this time.
        self._git_read_after = math.inf
        self._merged = lru_cache(1024)(self._merge)
        # By key: what was last seen, where that is not what the last step left; when; and who is taken to have made it.
        self._unexplained: dict[str, tuple[Delta, int, Author]] = {}

    @property
    def is_waiting(self) -> bool:
        """Whether some write is still going on, so that a later look may learn more."""
        return bool(self.evidence and self.evidence.unfinished)

    def listen(self) -> None:
        """A write is noted before it is made, so this hears of all that has been seen so far."""
        if evidence := self.evidence:
            had_doubts = bool(evidence.doubts)
            evidence.catch_up()
            if evidence.doubts and not had_doubts:
                self._settle()

    def before_reading_git(self) -> None:
        if self.evidence:
            self.listen()
            self._git_read_after = self.evidence.last_end

    def take_news(self) -> set[str]:
        """The paths of which something has been heard since the last call."""
        self.listen()
        news = self.evidence.take_changed() if self.evidence else set()
        if self._folds_case:
            self._spellings.update((comparable(path, True), path) for path in news)
        return news

    def has_heard_of(self, path: str) -> bool:
        """Whether the agent may have changed this path, even if it is as the snapshot has it."""
        evidence = self.evidence
        return bool(evidence and not self._folds_case and (path in evidence.heard or f"file:{path}" in evidence.noted))

    def _heard_at(self, path: str) -> list[Step]:
        return self.evidence.heard.get(path, []) if self.evidence else []

    def has_taken_back_new_file(self, path: str) -> bool:
        """Whether all that happened here is that the agent made a file, and sssf removed that very version."""
        noted = self.evidence.noted.get(f"file:{path}", ()) if self.evidence else ()
        match (*self._heard_at(path), *noted):
            case (Step(before=None) as made, Step(before=Entry() as removed, after=None) as ours) if ours.is_ours:
                return made.has_left(removed)
        return False

    def has_written_in(self, folder: str) -> bool:
        return bool(self.evidence and folder in self.evidence.written_below)

    def heard_below(self, folder: str) -> list[str]:
        """The paths in this folder, at any depth, that the agent may have changed. With "", all in the tree."""
        heard = self.evidence.heard if self.evidence and not self._folds_case else ()
        return [path for path in heard if isinstance(path, str) and path.startswith(join(folder, ""))]

    def found_a_file_at(self, path: str) -> bool:
        """Whether there was one when the agent first wrote there."""
        steps = self._heard_at(path)
        return bool(steps and isinstance(first := steps[0].before, Entry) and first.has_bytes)

    def shares(self, deltas: Iterable[Delta]) -> Shares:
        """Each delta runs from its baseline to now. One with no difference may still hide another's work."""
        self.listen()
        found = Shares()
        for delta in deltas:
            self._share(delta, found)
        return found

    def parts_with_contents(self, way: Delta) -> list[Part]:
        """Who changed it from what to what, in order."""
        parts = self._parts(way)
        return self._with_contents(way, parts) if self.evidence and way.kind is Kind.FILE else parts

    def last_part(self, way: Delta) -> Part | None:
        """The latest change on this way, if that may be the agent's. Unheard, one may have been made and taken back."""
        evidence = self.evidence
        if parts := self._parts(way):
            last = parts[-1]
        elif evidence and way.kind is Kind.FILE and (command := evidence.checked_out.get(way.path)):
            last = Part(evidence.author_of(command), way.before, way.after, command.line)
        else:
            last = Part(Author.UNSURE if evidence and evidence.has_doubted else Author.OTHER, way.before, way.after)
        return None if last.author is Author.OTHER else last

    def of_removed_repository(self, prefix: str, part: str, from_snapshot: list[Delta]) -> Shares:
        """Nobody's edit is overwritten by making it again, and each ref is judged by itself afterwards."""
        own = [delta for delta in from_snapshot if delta.kind is not Kind.OBJECTS]
        if not part and prefix in self._git and not self._git[prefix].may_have_removed_it():
            return Shares(others=own)
        shares = replace(self.shares(own), is_tangled=False)
        if shares.agents:
            files = self._git[prefix].rebuilding(own, shares.agents, part) if prefix in self._git else shares.agents
            shares.agents = [*files, *(each for each in from_snapshot if each.kind is Kind.OBJECTS)]
        return shares

    def written_by_both(self, prefix: str) -> list[str]:
        """The places in this repository's git folder where the agent may have undone what someone else did."""
        return self._git[prefix].files_written() if prefix in self._git else []

    def removed_worktree_records(self, prefix: str) -> dict[str, Entry]:
        return self._git[prefix].removed_worktree_records() if prefix in self._git else {}

    def staged_by_both(self, prefix: str) -> set[str]:
        """The same for its index entries, by the whole tree's paths. It reads versions of the index."""
        return {prefix + path for path in self._git[prefix].entries_written()} if prefix in self._git else set()

    def of_folder(self, folder: str) -> tuple[Author, str]:
        """The author and the command, for a folder that was written to and is not looked into."""
        if not self.evidence:
            return self._assumed, ""
        if command := self.evidence.written_below.get(folder):
            return self.evidence.author_of(command), command.line
        return Author.UNSURE if self.evidence.has_doubted else Author.OTHER, ""

    def may_have_written_in(self, folder: str) -> bool:
        """False only if the witness vouches that the agent did not."""
        return self.of_folder(folder)[0] is not Author.OTHER

    def may_have_written(self, path: str) -> bool:
        """False only if the witness vouches that the agent did not write this file."""
        return not self.evidence or self.evidence.has_doubted or path in self.evidence.heard

    def last_command(self, path: str) -> str:
        """The line of the last program that the witness heard write this file."""
        steps = self._heard_at(path)
        return steps[-1].command.line if steps else ""

    def was_written_only_by_a_vcs(self, path: str) -> bool:
        steps = self._heard_at(path)
        return bool(steps and all(step.command.program in _VERSION_CONTROL for step in steps))

    def last_finished_write(self, path: str) -> Step | None:
        """None unless any later change to this file is known to be someone else's."""
        evidence = self.evidence
        if not evidence or evidence.unheard_author(path) is not Author.OTHER:
            return None
        if path not in evidence.heard:
            return evidence.last_outside.get(path)
        steps = self._steps_of(Delta(Kind.FILE, path, None, entry_at(os.path.join(self._root, path))))
        return steps[-1] if steps and steps[-1].ended else None

    def set_doubt(self, cause: Cause, reason: str, named: Iterable[str] = ()) -> None:
        """Begin to doubt unheard changes, or with no `reason`, stop. Look at the tree first."""
        if self.evidence:
            self._settle()
            self.evidence.note_doubt(cause, reason, list(named))
            self.evidence.catch_up()

    def note_ours(self, steps: Iterable[Delta]) -> None:
        """A revert or an undo only moves within the agent's work, so it counts with that."""
        steps = list(steps)
        self.put_back.update((step.path, step.after) for step in steps if step.kind is Kind.FILE)
        if not (evidence := self.evidence):
            return
        self.listen()
        for step in self._across_moves(steps):
            if step.kind in (Kind.FILE, Kind.INDEX, Kind.REF):
                unheard = evidence.unheard_author(step.path, step.before)
                evidence.note_step(step.key, evidence.order + 1, step.before, self._as_written(step), unheard)
                self._unexplained.pop(step.key, None)
        evidence.catch_up()

    def _across_moves(self, steps: list[Delta]) -> Iterator[Delta]:
        """What a move took from a step's path, or brought there, must not look like someone else's change."""
        moves = {str(step.before): str(step.after) for step in steps if step.kind is Kind.MOVE}
        targets = set(moves.values())
        for step in steps:
            if moves and step.kind is Kind.FILE and not step.before and is_within_any(step.path, moves):
                yield step._replace(before=entry_at(os.path.join(self._root, moved(step.path, moves))))
            elif moves and step.kind is Kind.FILE and not step.after and is_within_any(step.path, targets):
                yield step._replace(after=entry_at(os.path.join(self._root, step.path)))
            else:
                yield step

    def note_persons(self, edit: Delta) -> None:
        """An edit that is known to be a person's, though it was made in a time of doubt."""
        if evidence := self.evidence:
            self.listen()
            unheard = evidence.unheard_author(edit.path, edit.before)
            evidence.note_step(edit.key, evidence.order + 1, edit.before, edit.before, unheard)
            evidence.note_step(edit.key, evidence.order + 1, edit.after, edit.after, Author.OTHER)
            self._unexplained.pop(edit.key, None)
            evidence.catch_up()

    def note_claimed(self, deltas: Iterable[Delta]) -> None:
        """A person has called these their own, so their baselines have moved, and what led there is history."""
        if self.evidence:
            for delta in deltas:
                self.evidence.note_claim(delta.key)
                self._unexplained.pop(delta.key, None)
            self.evidence.catch_up()

    def _as_written(self, step: Delta) -> Value:
        with suppress(OSError):
            if step.new and step.new.has_bytes:
                return Entry.of(os.lstat(os.path.join(self._root, step.path)), step.new.oid)
        return step.after

    def _settle(self) -> None:
        """Put on record who made what has been seen so far, before the doubts change."""
        assert self.evidence
        for key, (delta, order, author) in self._unexplained.items():
            new = delta.new
            if new and new.has_bytes and new.oid and new.size <= LARGEST_COPY and not self._store.has_copy(new.oid):
                with suppress(*EXPECTED):
                    self._store.hold(os.path.join(self._root, delta.path), self._algorithm)
            self.evidence.note_step(key, order, delta.after, delta.after, author)
        self._unexplained.clear()
        self.evidence.catch_up()

    def _share(self, delta: Delta, found: Shares) -> None:
        parts = self._parts(delta)
        merge = partial(self._merged, delta.path.endswith(".git/config"))
        if refs.is_stash(delta):
            result = separate(Separation(delta.before), parts, refs.merged_stashes, is_list=True)
        elif delta.kind is Kind.FILE and len(parts) > 1:
            result = self._wiped_edits.separate(delta.path, delta.before, parts, merge)
        else:
            result = separate(Separation(delta.before), parts, merge)
        without = result.without_agent
        # A look does not read ignored files, but what sssf itself put there is known.
        is_put_back = parts and parts[-1].is_ours and same(without, parts[-1].after)
        if result.author is Author.OTHER:
            without = delta.after
        elif not is_put_back and not same(without, delta.after):
            found.agents.append(delta._replace(before=without))
            found.author = Author.UNSURE if Author.UNSURE in (found.author, result.author) else result.author
            found.command = found.command or result.command
            found.is_tangled |= bool(result.overlapping)
            found.wiped += (part.as_delta(delta) for part in result.wiped)
            found.written += (part.after for part in parts if part.author is not Author.OTHER)
        if without is not delta.before and not same(delta.before, without):
            found.others.append(delta._replace(after=without))
        if delta.kind is Kind.FILE:
            edits = (part for part in parts if part.author is Author.OTHER and isinstance(part.after, Entry))
            found.edits += (part.as_delta(delta) for part in edits)
            if parts and parts[-1].author is Author.OTHER:
                agents = [part for part in parts if part.author is not Author.OTHER]
                if agents:
                    found.edited_since = delta._replace(before=agents[-1].after)
        found.covered += (part.as_delta(delta) for part in result.covered)

    def _parts(self, delta: Delta) -> list[Part]:
        if not (evidence := self.evidence):
            return [Part(self._assumed, delta.before, delta.after)]
        if delta.kind is Kind.MOVE:
            steps = self._steps_of(Delta(Kind.FILE, delta.path, None, None))
            moved_by = (
                step.unheard if step.before is step.after else evidence.author_of(step.command) for step in steps
            )
            return [Part([evidence.unheard_author(delta.path), *moved_by][-1], delta.before, delta.after)]
        steps = self._steps_of(delta)
        unheard = evidence.unheard_author(delta.path, delta.after)
        if steps and self._was_seen_too_soon(delta, steps[-1]):
            steps[-1] = replace(steps[-1], after=UNKNOWN)
        parts = list(parts_of(delta.before, steps, delta.after, unheard, evidence.author_of))
        last = steps[-1].after if steps else delta.before
        if last is UNKNOWN or is_same_version(last, delta.after):
            self._unexplained.pop(delta.key, None)
        else:
            self._unexplained[delta.key] = (delta, evidence.order + 1, unheard)
        if not parts and not same(delta.before, delta.after):
            # A folder that is not looked into was removed and made again, unheard.
            return [Part(unheard, delta.before, delta.after)]
        if len({part.author is Author.OTHER for part in parts}) == 1:
            return parts
        return self._with_contents(delta, parts)

    def _steps_of(self, delta: Delta) -> list[Step]:
        evidence = self.evidence
        assert evidence
        if delta.kind is Kind.OBJECTS:
            folder = f"{delta.repo and delta.repo.common_dir}/objects"
            command = evidence.written_below.get(folder.removeprefix(f"{self._root}/"))
            command = command or evidence.writer_of_links_in(folder)
            heard = [Step(evidence.order + 1, UNKNOWN, UNKNOWN, Author.OTHER, command)] if command else []
        elif delta.repo and (git := self._git.get(delta.repo.prefix)):
            name = delta.path.removeprefix(f"{delta.repo.prefix}.git/")
            heard = git.of_index_entry(delta.path) if delta.kind is Kind.INDEX else git.of_ref(name)
        else:
            heard = self._heard_of_file(delta)
        claimed = evidence.claimed.get(delta.key, 0)
        steps = [
            step if step.order > claimed else replace(step, before=UNKNOWN)
            for step in (*evidence.noted.get(delta.key, ()), *heard)
            if step.order > claimed or not step.ended
        ]
        # What goes on, and what is known only as a whole, takes in all that comes after it.
        steps.sort(key=lambda step: step.order)
        return next((steps[: position + 1] for position, step in enumerate(steps) if not step.ended), steps)

    def _heard_of_file(self, delta: Delta) -> list[Step]:
        evidence = self.evidence
        assert evidence
        if step := evidence.touched.get(parent(delta.path)):
            return [step]
        if self._folds_case:
            # Two spellings of one name may be written at once, so their versions cannot be put in order.
            steps = evidence.heard.get(self._spellings.get(comparable(delta.path, True), delta.path), [])
            return [replace(step, before=UNKNOWN, after=UNKNOWN, ended=0) for step in steps[-1:]]
        steps = evidence.heard.get(delta.path, [])
        if not evidence.has_heard_inodes:
            return steps
        own = [value for step in steps for value in (step.before, step.after)]
        versions = [value for value in (delta.old, delta.new, *own) if isinstance(value, Entry)]
        for inode in {version.inode for version in versions} & evidence.heard.keys():
            # The file was written by another of its names. An inode's number is used again once it is free.
            shared = evidence.heard[inode]
            ends = [value for step in shared for value in (step.before, step.after) if value is not UNKNOWN]
            if not shared[-1].ended or any(is_same_version(end, version) for end in ends for version in versions):
                steps = [*steps, *shared]
        return steps

    def _was_seen_too_soon(self, delta: Delta, last: Step) -> bool:
        """Whether the path was looked at before the last step had left what is there now."""
        if last.after is UNKNOWN or is_same_version(last.after, delta.after):
            return False
        if delta.kind is not Kind.FILE:
            return not last.is_ours and last.ended > self._git_read_after
        try:
            on_disk = Entry.of(os.lstat(os.path.join(self._root, delta.path)))
        except OSError:
            on_disk = None
        return is_same_version(last.after, on_disk)

    def _with_contents(self, delta: Delta, parts: list[Part]) -> list[Part]:
        """Only where authors differ is it worth reading what the witness held. A part may then prove to be none."""
        values = [delta.before, delta.after, *(value for part in parts for value in (part.before, part.after))]
        versions = [value for value in dict.fromkeys(values) if isinstance(value, Entry) and value.has_bytes]
        assert self.evidence
        with suppress(*EXPECTED):
            versions = [self.evidence.with_content(version) for version in versions]
            if delta.new and delta.new.has_bytes and delta.new.size <= LARGEST_COPY:
                self._store.hold(os.path.join(self._root, delta.path), self._algorithm)

        def known(value: Value) -> Value:
            if not isinstance(value, Entry) or value.oid or not value.has_bytes:
                return value
            exact = (each for each in versions if each.oid and each._replace(oid="") == value)
            return next(exact, None) or next((each for each in versions if each.oid and same(each, value)), value)

        filled = (part._replace(before=known(part.before), after=known(part.after)) for part in parts)
        return [part for part in filled if not _changes_nothing(part)]

    def _merge(self, is_config: bool, before: Value, after: Value, onto: Value) -> Value:
        sides = [side for side in (before, after, onto) if isinstance(side, Entry) and side.has_bytes and side.oid]
        if len(sides) < 3:
            raise Conflict
        try:
            if not is_config:
                return carry_over(sides[0], sides[1], sides[2], self._store)
            old, new = (settings.parse(self._store.read(side.oid)) for side in sides[:2])
            keys = {key: new.get(key, []) for key in settings.differing(old, new)}
            content = settings.edited(self._store.read(sides[2].oid), keys, self._store)
            return self._store.hold_bytes(content, sides[2].mode, self._algorithm)
        except EXPECTED as error:
            raise Conflict from error


def _changes_nothing(part: Part) -> bool:
    """Without their content, two versions are one only if even their times of change agree."""
    before, after = part.before, part.after
    if isinstance(before, Entry) and isinstance(after, Entry) and before.has_bytes and not (before.oid and after.oid):
        return before == after
    return is_same_version(before, after)
