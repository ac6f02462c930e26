"""Telling when the user's only copy of something has been destroyed."""

import os
import time
from collections.abc import Callable, Container
from contextlib import suppress

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Delta, Entry, ancestors, file_among, same
from sssf.core.base.policy.boundary import NOISY, Rule, Verdict
from sssf.core.base.policy.rebuildable import MARKS_OF_INSTALLERS
from sssf.core.base.system.open_files import database_of, is_database
from sssf.core.guard.authors.authors import Shares
from sssf.core.guard.judge import Fate
from sssf.core.guard.loss import databases, similarity
from sssf.core.guard.loss.built import was_compiled_again
from sssf.core.guard.loss.ignored_files import IgnoredFiles
from sssf.core.guard.loss.pieces import Pieces
from sssf.core.guard.loss.remains import Remains, file_in, same_bytes
from sssf.core.guard.loss.search import ContentSearch
from sssf.core.guard.loss.second_looks import SecondLooks
from sssf.core.guard.loss.sightings import Sightings
from sssf.core.guard.loss.similarity import LARGEST_TEXT, Gone, what_is_gone
from sssf.core.guard.loss.written import WrittenFiles
from sssf.core.guard.options import UsersWork
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.checkouts import Checkouts
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.hashing import algorithm_of, hash_bytes

# A live look spends this much processor time on losses, and postpones the rest, so that nothing else has to wait.
_SECONDS_A_LOOK = 0.05
_MOST_EDITS_SEARCHED = 20
_UNCOMMITTED_AGAIN = "The work that you took out of a commit was put back to HEAD."
_REWRITTEN = {
    Gone.MOST: "Most of your uncommitted work in this file is gone.",
    Gone.A_BLOCK: "A block of your uncommitted lines in this file is gone.",
}


class Losses:
    """`adopted` are the paths whose baseline has moved during this phase, to a version of the user's."""

    def __init__(self, scanner: Scanner, users_work: UsersWork, adopted: Container[str]) -> None:
        self._scope = scope = scanner.scope
        self._origin = SnapshotFacts(scope.root, users_work.snapshot, scope.boundary)
        self._users_work = users_work
        self._adopted = adopted
        self._differences = scanner.differences
        self._git = scanner.git
        self._authors = scanner.authors
        self._store = scanner.snapshotter.store
        self.checkouts = Checkouts(scope, scanner.differences, self._store)
        self.written = WrittenFiles(scanner, self.checkouts)
        self._search = ContentSearch(scanner, self._origin, self.written)
        self._remains = Remains(scanner, users_work.snapshot)
        self._sightings = Sightings(scanner)
        self._pieces = Pieces(scope.root, self._store)
        self.ignored = IgnoredFiles(
            scanner,
            users_work,
            adopted,
            checkouts=self.checkouts,
            written=self.written,
            search=self._search,
            remains=self._remains,
            sightings=self._sightings,
        )
        self._deadline = 0.0
        self._last_fates: dict[str, Fate] = {}
        # A path that a look has no time for waits there, and keeps the fate that it last had.
        self.second_looks = SecondLooks()

    def begin_look(self, may_have_changed: bool) -> set[str]:
        """Returns the paths that must be judged again. Unless files `may_have_changed`, what was read is used again."""
        self._deadline = 0
        if may_have_changed:
            self.written.forget()
        self.ignored.begin_look()
        return self._search.as_left.begin_look()

    def forget(self, path: str) -> None:
        """For a path that has no row. Its next change must not wait for its turn with the fate of an earlier one."""
        self._last_fates.pop(path, None)

    def look_again_at_moved(self, listed: Container[str]) -> None:
        """Call after a revert, which may have removed a copy. A file that was moved out of a worktree has no row."""
        self.second_looks.add([path for path, fate in self._last_fates.items() if fate.moved_to and path not in listed])

    def fate_of(self, deltas: tuple[Delta, ...], verdict: Verdict, shares: Shares | None = None) -> Fate:
        """For one listed path of the tree. The deltas of a folder of data include those of its files."""
        file = file_among(deltas)
        if not file or verdict.rule is Rule.GIT or self._had_nothing_at(file):
            return Fate()
        if self.second_looks.puts_off(file.path):
            return self._last_fates.get(file.path, Fate())
        began = time.thread_time()
        if not self._deadline:
            self._deadline = began + _SECONDS_A_LOOK
        elif not self._scope.is_full_scan and began > self._deadline:
            self.second_looks.add([file.path])
            return self._last_fates.get(file.path, Fate())
        if file.old and file.old.is_folder and file.old.oid:
            fate = self.ignored.of_unentered_folder(file)
        elif file.old and file.old.is_folder and self._scope.in_data(file.path):
            fate = self.ignored.of_data_folder(deltas)
        else:
            fate = Fate() if file.is_folder else self._of_file(file, verdict, shares)
        self._last_fates[file.path] = fate
        self.second_looks.note_cost(file.path, time.thread_time() - began)
        return fate

    def to_restore(self, deltas: tuple[Delta, ...], fate: Fate) -> tuple[Delta, ...]:
        """For a folder of data that is gone: drop the files that nobody misses."""
        first = deltas[0]
        if not (fate.lost or fate.replaced_ignored) or not first.old or not first.old.is_folder:
            return deltas
        missed = set(fate.unheld) if fate.lost else ()
        return tuple(
            d for d in deltas if not (old := file_in(d.old)) or d.path in missed or self._differences.is_held(old)
        )

    def _had_nothing_at(self, file: Delta) -> bool:
        """A quick test for the commonest case, a new file. One that HEAD has undoes the user's deletion of it."""
        if file.old or database_of(file.path) != file.path or self._users_work.version_of(file.path):
            return False
        repo, inner = self._origin.as_tracked(file.path)
        return not repo.committed(inner)

    def _of_file(self, file: Delta, verdict: Verdict, shares: Shares | None) -> Fate:
        fate = self._sightings.review(file, self._of_content(file, verdict, shares))
        if not fate.lost and self._differences.is_side_file(file):
            fate = self._of_side_file(file, verdict) or fate
        old = file_in(file.old)
        would_be_restored = fate.lost or fate.replaced_ignored or verdict.rule is not Rule.IGNORED
        if old and would_be_restored and not fate.moved_to and not self._differences.is_held(old):
            return fate._replace(unheld=(file.path,))
        return fate

    def _of_side_file(self, file: Delta, verdict: Verdict) -> Fate | None:
        """A database that comes back must have its own write-ahead log, and none from another time."""
        path = database_of(file.path)
        if database := self._differences.files.get(path):
            fate = self._of_content(database, verdict)
            if fate.lost:
                return Fate(f"It belongs with {path}, which was lost.", lost=True)
            return Fate(replaced_ignored=True) if fate.replaced_ignored else None
        version = self._users_work.version_of(path)
        if not version or (path, version.oid) in self._users_work.agent_made or not file.path.endswith("-wal"):
            return None
        is_spared = self._scope.is_ignored_output(path)
        is_only_copy = not is_spared and (bool(file.old) or version.oid != self._committed_for(path))
        before, now = self._remains.databases_at(path, version)
        if is_only_copy and databases.has_lost_rows_in_log(now.file, before.log, file.old.size if file.old else 0):
            return Fate(f"Rows of {path} are gone.", lost=True)
        return None

    def _of_content(self, file: Delta, verdict: Verdict, shares: Shares | None = None) -> Fate:
        if self._scope.facts(file.path).ignored or verdict == NOISY:
            # One that a rule guards is a breach already, and is rolled back as such.
            return Fate() if verdict.breach else self.ignored.of_file(file)
        if self.ignored.later_checkout_of(file.path):
            return self.ignored.of_file(file)
        if verdict.rule is Rule.IGNORED or self._was_installed(file.path):
            return Fate()
        path = file.path
        version = self._users_work.version_of(path)
        work = file.old if path in self._adopted else version
        fate = self.of_work(file, work)
        if fate.lost and work and shares and shares.is_tangled and not shares.wiped:
            # The user's own removal, beside the agent's edit, could not be carried over to their version.
            latest = tuple(shares.edits[-_MOST_EDITS_SEARCHED:])
            still_wanted = self._pieces.without_removed(work, latest, *self._search.committed_versions(path))
            fate = self.of_work(file, still_wanted)
        earlier = self._users_work.earlier_edits.get(path, [])
        if not shares or not (earlier or shares.edits):
            return fate
        now = file_in(file.new)
        is_back_to_git = self.is_back_to_git(path, now)
        if not fate.lost:
            is_wholesale = is_back_to_git or bool(now and file.old and 2 * now.size < file.old.size)
            pieces = [*(edit for edit in earlier if is_wholesale or self._pieces.is_large(edit)), *shares.wiped]
            return Fate(_REWRITTEN[Gone.A_BLOCK], lost=True) if self._has_lost_a_piece(file, pieces) else fate
        # The user has edited what an earlier phase wrote, and the lines that have gone may all be that phase's.
        is_mixed = earlier or not same(self._scope.snapshot.manifest.entry(path), version)
        edits = [*earlier, *shares.edits]
        if is_mixed and not is_back_to_git and all(map(self._pieces.is_text, edits)):
            return fate if self._has_lost_a_piece(file, edits) else Fate()
        return fate

    def _was_installed(self, path: str) -> bool:
        """For a file that git does not ignore. A young project may have no rule for its `node_modules`."""
        folders = ((folder, MARKS_OF_INSTALLERS.get(folder.rpartition("/")[2], ())) for folder in ancestors(path))
        is_marked = any(self._was_there(f"{folder}/{mark}") for folder, marks in folders for mark in marks)
        return is_marked and not self._scope.facts(path).tracked

    def _was_there(self, path: str) -> bool:
        """Whether the snapshot has this file, or someone other than the agent has made it since."""
        if self._scope.snapshot.manifest.entry(path) or self._authors.found_a_file_at(path):
            return True
        return bool(self._differences.live.entry(path)) and not self._authors.may_have_written(path)

    def _has_lost_a_piece(self, file: Delta, edits: list[Delta]) -> bool:
        """The work from before the run, and each edit, by itself. The rest must not make a loss look small."""
        path = file.path
        pieces = edits[-_MOST_EDITS_SEARCHED:]
        first = self._origin.snapshot.manifest.entry(path)
        committed = self._search.committed_versions(path)
        if first and (path, first.oid) not in self._users_work.agent_made:
            # An edit of a clean file may also have brought that work back, as from a stash.
            pieces += [edit._replace(before=first) for edit in pieces if edit.old and edit.old.oid in committed]
            pieces.append(file._replace(before=self._origin.snapshot.committed(path), after=first))
        gone = (piece for piece in pieces if self._pieces.is_gone(file, piece, *committed))
        return any(each.new and not self._search.find(file, each.new, each.old and each.old.oid) for each in gone)

    def _committed_for(self, path: str) -> str | None:
        """The id of what HEAD has at this path, where others or the file itself have followed HEAD since."""
        repo, inner = self._origin.as_tracked(path)
        baseline = self._git.with_baseline_refs(repo) if path in self._adopted else repo
        return self._git.followed_version(path) or baseline.committed(inner)

    def of_work(self, file: Delta, users_version: Entry | None) -> Fate:
        """For a file that git does not ignore."""
        path = file.path
        work = file_in(users_version)
        now = file_in(file.new)
        if same_bytes(file.old, now) or same_bytes(work, now):
            return Fate()
        if not work and self._git.has_followed_removal(path):
            return Fate()
        if work and not file.old and path not in self._adopted:
            # An earlier phase took it from here.
            return Fate()
        if (work and (path, work.oid) in self._users_work.agent_made) or self._remains.is_users_side_file(file):
            return Fate()
        repo, inner = self._origin.as_tracked(path)
        pulled = self._git.with_baseline_refs(repo)
        is_back = pulled is not repo and (now and now.oid) == pulled.committed(inner)
        if is_back and work and work.oid == repo.committed(inner) and self._git.have_others_rewound(repo):
            return self._search.find(file, work, pulled.committed(inner)) or Fate(_UNCOMMITTED_AGAIN, lost=True)
        if any(
            _is_checkout_of(each.committed(inner), each.index, inner, work, lambda: self._remains.held(work))
            for each in (repo, pulled)
        ):
            return Fate()
        committed = self._committed_for(path)
        if work and work.oid == committed:
            return Fate()
        fate = self._of_uncommitted(file, work, committed)
        if work and not fate.lost and self._has_lost_unstaged_lines(file, work):
            return Fate("The work that you had not staged is gone from this file.", lost=True)
        return fate

    def _of_uncommitted(self, file: Delta, work: Entry | None, committed: str | None) -> Fate:
        path = file.path
        now = file_in(file.new)
        if not now:
            loss = "Your uncommitted work was deleted."
        elif self.is_back_to_git(path, now):
            loss = "Your uncommitted work was put back to HEAD."
        elif work and (gone := self._remains.gone_from(file, work, *self._search.committed_versions(path))):
            loss = _REWRITTEN[gone]
        else:
            return Fate()
        if not work:
            # The user's work was to delete the file.
            return (
                Fate() if self._git.has_kept_removal(path, self._origin.as_tracked(path)[0]) else Fate(loss, lost=True)
            )
        if now and self._is_resolved_conflict(path, work, committed):
            return Fate()
        if not committed and was_compiled_again(self.written.place(path), f"{self._store.blobs}/{work.oid}"):
            return Fate()
        return self._find(file, work, committed) or Fate(loss, lost=True)

    def _has_lost_unstaged_lines(self, file: Delta, work: Entry) -> bool:
        """Those that were staged stay through `git restore` or a commit, and must not make this loss look small."""
        path = file.path
        repo, inner = self._origin.as_tracked(path)
        staged = repo.staged_blob(inner)
        if not staged or staged == repo.committed(inner) or (file.old and file.old.oid == staged):
            return False
        if _is_checkout_of(staged, repo.index, inner, work, lambda: self._remains.held(work)):
            return False
        now = file_in(file.new)
        is_gone = (
            not now
            or _is_checkout_of(staged, self._git.index_now(repo), inner, now, lambda: self._remains.on_disk(path))
            or self._remains.gone_from(file, work, staged, *self._search.committed_versions(path))
        )
        return bool(is_gone) and not self._find(file, work, staged)

    def _find(self, file: Delta, work: Entry, base: str | None) -> Fate | None:
        # An earlier phase may have edited it, and this one only moved what that left.
        old = file_in(file.old)
        versions = [work, old] if old and not same_bytes(work, old) else [work]
        return next(filter(None, (self._search.find(file, version, base) for version in versions)), None)

    def wipes(self, edit: Delta) -> bool:
        """For an edit whose result is no longer on the disk. False unless both of its versions are held."""
        if not (old := file_in(edit.old)) or not (new := file_in(edit.new)) or max(old.size, new.size) > LARGEST_TEXT:
            return False
        with suppress(*EXPECTED):
            bases = map(self._store.read_or_empty, self._search.committed_versions(edit.path))
            return bool(similarity.what_is_gone_or_undone(self._remains.held(old), self._remains.held(new), *bases))
        return False

    def can_restore_output(self, file: Delta) -> bool:
        """Whether this rewrote a file in a folder of output, and its earlier content is held."""
        return (
            file.old is not None and self._differences.is_held(file.old) and self.ignored.of_file(file).replaced_ignored
        )

    def is_mostly_wiped(self, file: Delta) -> bool:
        """Whether over half of a file's bytes, or of a database's rows, have gone."""
        path = database_of(file.path) if self._differences.is_side_file(file) else file.path
        if path == file.path and file.old and file.new and 2 * file.new.size < file.old.size:
            return True
        old = file.old if path == file.path else self._scope.snapshot.manifest.entry(path)
        if not old or not is_database(os.path.join(self._origin.root, path)):
            return False
        return databases.lost_most_rows(*self._remains.databases_at(path, old))

    def is_in_git(self, path: str, version: Entry) -> bool:
        """Whether a stash or a commit that was made during the run has this version."""
        return self._git.has_kept(path, version.oid, self._origin.as_tracked(path)[0])

    def is_back_to_git(self, path: str, now: Entry | None) -> bool:
        """Whether a file is as a checkout or a clean would leave it."""
        repo, inner = self._origin.as_tracked(path)
        return not now or _is_checkout_of(
            repo.committed(inner), self._git.index_now(repo), inner, now, lambda: self._remains.on_disk(path)
        )

    def _is_resolved_conflict(self, path: str, work: Entry, committed: str | None) -> bool:
        """Git has both sides of a conflict. Only the lines around its markers can be the user's only copy."""
        if not committed or work.size > LARGEST_TEXT:
            return False
        with suppress(*EXPECTED):
            text = self._remains.held(work)
            around = similarity.without_conflicts(text)
            return around != text and not what_is_gone(around, self._remains.on_disk(path), self._store.read(committed))
        return False


def _is_checkout_of(blob: str | None, index: Index, path: str, entry: Entry | None, read: Callable[[], bytes]) -> bool:
    """Allowing for line endings and filters, without running any."""
    if not entry or not blob:
        return not entry and not blob
    if entry.oid == blob:
        return True
    with suppress(*EXPECTED):
        if entry.has_bytes and not entry.is_link and entry.size <= LARGEST_TEXT:
            unix = read().replace(b"\r\n", b"\n")
            if hash_bytes(unix, algorithm_of(blob)) == blob:
                return True
        return index.vouches(path, entry, blob)
    return False
