"""Gathering the facts about one changed path, for the judge."""

import os
from collections import ChainMap
from dataclasses import replace

from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.change import Author, Change, have_same_result
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, compose, file_among, parent, same
from sssf.core.base.policy.boundary import GIT_IGNORED, OUTSIDE, Facts, Rule, Verdict
from sssf.core.base.system.open_files import database_of
from sssf.core.base.system.witness.places import is_lasting_part_of_history
from sssf.core.base.text import count
from sssf.core.guard.authors.attribution import Attribution
from sssf.core.guard.authors.authors import Shares
from sssf.core.guard.authors.in_use import InUse
from sssf.core.guard.folder_rows import FolderRows
from sssf.core.guard.git.rules import GIT_BREACH
from sssf.core.guard.judge import ChangeFacts, Fate
from sssf.core.guard.loss.held_changes import HeldChanges
from sssf.core.guard.loss.losses import Losses
from sssf.core.guard.loss.start_up_files import StartUpFiles
from sssf.core.guard.loss.typed_work import TypedWork
from sssf.core.guard.options import Mode, Rulings, UsersWork
from sssf.core.guard.scanner import Scanner
from sssf.core.store.tree.hashing import SMALL, hash_path
from sssf.core.store.tree.held import entry_at
from sssf.core.store.tree.manifest import Closed

_NOT_JUDGED = (Closed.IGNORED, Closed.NOISE, Closed.WORKTREE)
# With more files than this written in a folder of output, only the full scan says which of them can be put back.
_MOST_OUTPUT_FOLLOWED = 200
_OBJECTS = regex(r"objects/(?:[0-9a-f]{2}(?:/[0-9a-f]+)?|pack(?:/pack-\w+\.(?:pack|idx))?)")
_AS_AT_BASELINE = Verdict(Rule.WRITES, False, "as it was at the baseline")
TIDIED_AWAY = Verdict(Rule.IGNORED, False, "an empty folder, which git does not keep")
_REDIRECTS = Verdict(Rule.PROTECTED, True, "a link that would redirect sssf's own writes")
_UNREADABLE = Verdict(Rule.WRITES, True, "the folder cannot be read, so nothing in it can be checked")


class FactFinder:
    def __init__(self, scanner: Scanner, mode: Mode, users_work: UsersWork, rulings: Rulings) -> None:
        self._scanner = scanner
        self._scope = scope = scanner.scope
        self._rulings = rulings
        self._folder_rows = FolderRows(scanner)
        self._in_copy = mode is Mode.COPY
        # By path: how others' changes have moved its baseline.
        self.others: dict[str, list[Delta]] = {}
        # By path: their edits to a file, one by one.
        self.edits: dict[str, list[Delta]] = {}
        # By path: the version in which the agent left a file that they have changed since.
        self.left_by_agent: dict[str, Value] = {}
        # Their changes to the files that are listed under a folder.
        self._others_inside: dict[str, list[Delta]] = {}
        self.losses = Losses(scanner, users_work, ChainMap(rulings.adopted, self.others, self._others_inside))
        self._start_up_files = StartUpFiles(scanner, self.losses.written)
        self.typed_work = TypedWork(scanner.differences, self.losses, is_watching=mode is Mode.WATCH)
        self.in_use = InUse(scope.root, scope.snapshot, watching=mode is Mode.WATCH)
        self.attribution = Attribution()
        evidence = scanner.authors.evidence
        self.held = HeldChanges(scanner, evidence, self.losses.written, self.losses.second_looks) if evidence else None

    def facts_of(self, path: str, earlier: Change | None) -> ChangeFacts | None:
        """None if there is nothing to list. `earlier` is this path's change as it was last judged."""
        self.others.pop(path, None)
        last_written = self.left_by_agent.pop(path, earlier.file.after if earlier and earlier.file else None)
        if not earlier:
            self.losses.forget(path)
        facts = self._what_changed(path)
        if self.held:
            facts = self.held.complete(path, facts)
        open_in = self._outside_writer_of(path) if facts else ""
        if not open_in:
            facts = self._with_typed_work(path, facts)
        if not facts:
            return None
        if facts.fate.lost:
            facts.deltas = (*facts.deltas, *self._scanner.git.later_records_in(path))
        self._add_who_changed_it(facts, open_in, earlier, last_written)
        facts.in_copy = self._in_copy
        facts.may_write = not facts.fate.lost or self._may_write(facts)
        waived, by = self._rulings.waived.get(facts.path, ([], ""))
        if have_same_result(facts.deltas, waived):
            facts.waived_by = by
        if earlier and have_same_result(facts.deltas, earlier.deltas):
            facts.problem = earlier.problem
        return facts

    def have_only_others_written(self, path: str, since: Value) -> bool:
        """Whether this is still the agent's last version of the file, under someone else's edits."""
        return path in self.left_by_agent and same(self.left_by_agent[path], since)

    def _outside_writer_of(self, path: str) -> str:
        differences = self._scanner.differences
        process = self.in_use.process_of(path, differences.live)
        if process or (database := database_of(path)) == path:
            return process
        file = differences.files.get(path)
        return self.in_use.process_of(database, differences.live) if not file or differences.is_side_file(file) else ""

    def _add_who_changed_it(
        self, facts: ChangeFacts, open_in: str, earlier: Change | None, last_written: Value
    ) -> None:
        file = file_among(facts.deltas)
        if open_in and file and not file.is_folder:
            facts.open_in = open_in
            facts.is_mostly_wiped = facts.fate.lost and self.losses.is_mostly_wiped(file)
        # A call that only stages a file did not write it.
        is_same_file = earlier and earlier.file and file and same(earlier.file.after, file.after)
        if earlier and (
            (is_same_file and earlier.calls is not None)
            or have_same_result(facts.deltas, earlier.deltas)
            or self.have_only_others_written(facts.path, last_written)
        ):
            facts.calls = earlier.calls
        else:
            facts.calls = self.attribution.of(facts.path)

    def _what_changed(self, path: str) -> ChangeFacts | None:
        scanner = self._scanner
        if path in self._scope.snapshot.home:
            return self._of_start_up_file(path)
        of_git = scanner.git.changes.get(path)
        if of_git and of_git.deltas:
            return self._of_git(of_git)
        if "/.git/" in f"/{path}" and path not in scanner.differences.files and not self._may_be_lost_history(path):
            return None
        if (deltas := self.deltas_at(path)) or scanner.git.has_followed(path):
            facts = self._of_tree(path, deltas)
            if facts and not (of_git and facts.author is Author.OTHER):
                return facts
        elif written := scanner.differences.inside(path):
            return self._of_output_folder(path, written)
        elif example := scanner.written_folders.get(path):
            note = f"Written to, for example at {example}. What is in this folder is not held."
            facts = ChangeFacts(path, (), GIT_IGNORED, left_alone=True, fate=Fate(note=note, unheld=(path,)))
            facts.author, facts.command = scanner.authors.of_folder(path)
            return facts
        # A path that only one of the agent's commits changes.
        return self._of_git(of_git) if of_git else None

    def _may_be_lost_history(self, path: str) -> bool:
        """For a path in a `.git` that the snapshot does not list. Git removes its own files all day."""
        checkouts = self.losses.checkouts
        is_in_a_checkout = checkouts.of(path) or checkouts.later_of(path)
        return bool(is_in_a_checkout) and not self._scanner.authors.was_written_only_by_a_vcs(path)

    def _is_removal_of_history(self, path: str) -> bool:
        """For a path in another checkout's history: a part that its tool never removes, or objects that git did not."""
        authors = self._scanner.authors
        inner = path.partition("/.git/")[2]
        if self._scanner.differences.live.entry(path):
            return False
        is_behind_git = bool(authors.last_command(path)) and not authors.was_written_only_by_a_vcs(path)
        return is_lasting_part_of_history(os.fsencode(path)) or (is_behind_git and bool(_OBJECTS.fullmatch(inner)))

    def deltas_at(self, path: str) -> list[Delta]:
        """A file that is as at its baseline may be so because the agent wiped what someone else had written."""
        scanner = self._scanner
        deltas = scanner.deltas_at(path)
        if file_among(deltas) or path in scanner.differences.files or not scanner.authors.has_heard_of(path):
            return deltas
        live = scanner.differences.live
        if scanner.authors.has_taken_back_new_file(path) and not live.entry(path):
            return deltas
        if scanner.authors.found_a_file_at(path) and self._folder_rows.is_in_new_closed_folder(path):
            return [Delta(Kind.FILE, path, None, self._on_disk(path)), *deltas]
        if self._folder_rows.has_no_row(path) or os.path.isabs(path):
            return deltas
        # The witness knows a large file only by its stat, which a mere `touch` changes. So begin from the snapshot's.
        first, now = self._scope.snapshot.manifest.entry(path), live.entry(path)
        return [Delta(Kind.FILE, path, first if same(first, now) else now, now), *deltas]

    def _on_disk(self, path: str) -> Entry | None:
        entry = entry_at(place := os.path.join(self._scope.root, path))
        if entry and entry.has_bytes and entry.size <= SMALL:
            return entry._replace(oid=hash_path(place, entry.size, self._scope.snapshot.algorithm))
        return entry

    def _shares(self, path: str, deltas: list[Delta]) -> Shares:
        shares = self._scanner.authors.shares(deltas)
        if shares.others:
            self.others.setdefault(path, []).extend(shares.others)
        return shares

    def _of_start_up_file(self, path: str) -> ChangeFacts | None:
        shares = self._shares(path, self._scanner.deltas_at(path))
        # Outside the work tree, what others do is no concern of this run.
        if not shares.agents:
            return None
        fate = self._start_up_files.fate_of(shares.agents[0])
        facts = ChangeFacts(path, tuple(shares.agents), OUTSIDE, path, secret=True, left_alone=not fate.lost, fate=fate)
        return _made_by(shares, facts)

    def _of_output_folder(self, path: str, written: list[Delta]) -> ChangeFacts:
        """One row for all that was written in a folder like `build/`."""
        replaced = []
        author, command = self._scanner.authors.of_folder(path)
        if self._scope.is_full_scan or len(written) <= _MOST_OUTPUT_FOLLOWED:
            shares = self._shares(path, written)
            author, command = shares.author, shares.command
            self._others_inside.update((delta.path, [delta]) for delta in shares.others)
            replaced = [delta for delta in shares.agents if self.losses.can_restore_output(delta)]
        folder = Delta(
            Kind.FILE, path, self._scope.snapshot.manifest.entry(path), self._scanner.differences.live.entry(path)
        )
        note = f"Written to: {count(len(written), 'path')}, such as {written[0].path}."
        fate = Fate(note, replaced_ignored=bool(replaced))
        return ChangeFacts(
            path, (folder, *replaced), GIT_IGNORED, left_alone=True, fate=fate, author=author, command=command
        )

    def _of_git(self, change: Change) -> ChangeFacts:
        deltas = change.deltas
        # In a submodule or a linked worktree, .git is also a file of the tree.
        link = self._scanner.differences.files.get(change.path)
        if deltas and link and link.old and link.old.has_bytes:
            deltas = (link, *deltas)
        return ChangeFacts(
            change.path,
            deltas,
            change.verdict,
            change.place,
            change.note,
            operation=change.operation,
            warning=change.warning,
            secret=change.secret,
            left_alone=change.left_alone,
            fate=Fate(change.note, lost=change.lost),
            author=change.author,
            command=change.command,
            is_tangled=change.is_tangled,
        )

    def _of_tree(self, path: str, deltas: list[Delta]) -> ChangeFacts | None:
        shares = self._shares(path, deltas)
        if shares.edits:
            self.edits[path] = shares.edits
        if shares.edited_since:
            self.left_by_agent[path] = shares.edited_since.before
        if followed := self._scanner.git.take_followed(path, shares):
            self.others.setdefault(path, []).extend(followed)
            # The operation's own row stands for these, unless the checks may depend on one.
            if self._is_protected(self._scope.boundary.judge(path, self._scope.facts(path))):
                shares.others = compose([*shares.others, *followed])
        if (file := file_among(deltas)) and not self._in_copy:
            shares = self._with_covered_loss(file, shares)
        is_moved = any(delta.kind is Kind.MOVE for delta in deltas)
        listed_under_it = self._folder_rows.under(file) if file and not is_moved else []
        inside = self._shares(path, listed_under_it) if listed_under_it else Shares()
        self._others_inside.update((delta.path, [delta]) for delta in inside.others)
        if inside.agents and not shares.agents:
            # Someone else made or removed this folder of data, and the agent wrote in it.
            as_found = (each._replace(before=each.before or each.after) if each is file else each for each in deltas)
            shares = replace(inside, agents=list(as_found))
        listed = (shares.agents, inside.agents) if shares.agents else (shares.others, inside.others)
        if not listed[0] or not (facts := self._by_the_boundary(path, *listed)):
            return None
        _made_by(shares, facts).is_tangled |= inside.is_tangled
        facts.others_changed_protected = self._is_protected(facts.by_rule) and bool(file_among(shares.others))
        if shares.agents:
            facts.by_rule = self._scanner.git.verdict_on(path, facts.deltas, facts.by_rule)
        facts.set_up_by = self._scanner.git.tool_that_made(facts.deltas, facts.by_rule)
        if self._in_copy or not file_among(facts.deltas):
            return facts
        if facts.by_rule.rule is Rule.WRITES and facts.by_rule.breach and self._was_tidied_away_by_git(path):
            facts.by_rule, facts.fate = TIDIED_AWAY, Fate(replaced_ignored=True)
            return facts
        checkouts = self.losses.checkouts
        if checkouts.is_in_history_folder(path) and not self._is_removal_of_history(path):
            return None
        facts.in_another_worktree = checkouts.is_in_a_live_worktree(path)
        if facts.in_another_worktree:
            facts.by_rule = GIT_IGNORED
        if shares.agents and not is_moved:
            facts.fate = self.losses.fate_of(facts.deltas, facts.by_rule, shares)
            facts.left_alone &= not facts.fate.lost
            facts.deltas = self.losses.to_restore(facts.deltas, facts.fate)
        return facts

    def _was_tidied_away_by_git(self, path: str) -> bool:
        """`git stash -u` removes an empty folder, and no pop brings it back."""
        folder = self._scope.snapshot.manifest.get(path)
        if not folder or not folder.is_empty or folder.closed or self._scanner.differences.live.entry(path):
            return False
        return self._scanner.authors.was_written_only_by_a_vcs(path) and not self._scope.facts(path).tracked

    def _with_covered_loss(self, file: Delta, shares: Shares) -> Shares:
        """The agent removed the only copy, and someone else, such as the user's server, has made the file anew.

        Or the agent wiped the work in it, and someone else has moved or removed what was left.
        """
        of_files = (edit for edit in shares.covered if edit.old and edit.old.has_bytes)
        destroyed = (edit.old for edit in of_files if edit.after is None or (not file.new and self.losses.wipes(edit)))
        if not (old := next(destroyed, None)):
            return shares
        whole = file._replace(before=old)
        verdict = self._scope.boundary.judge(file.path, self._scope.facts(file.path))
        if not self.losses.fate_of((whole,), verdict._replace(breach=False)).lost:
            return shares
        self.others.pop(file.path, None)
        if not same(file.before, old):
            self.others[file.path] = [file._replace(after=old)]
        command = self._scanner.authors.last_command(file.path)
        author = Author.AGENT if command else Author.UNSURE
        staged = (delta for delta in shares.agents if delta.kind is not Kind.FILE)
        return Shares([whole, *staged], author=author, command=command, is_tangled=True)

    def _is_protected(self, verdict: Verdict) -> bool:
        boundary = self._scope.boundary
        return verdict.breach and verdict.pattern in (*boundary.protected, *boundary.forbidden)

    def _by_the_boundary(self, path: str, deltas: list[Delta], inside: list[Delta]) -> ChangeFacts | None:
        """None for our own files, and for a folder whose files are listed in its place."""
        scope = self._scope
        differences = self._scanner.differences
        before = scope.snapshot.manifest.get(path)
        now = differences.live.get(path)
        folders = [folder for folder in (before, now) if folder]
        closed = {folder.closed for folder in folders}
        file = file_among(deltas)
        move = next((delta for delta in deltas if delta.kind is Kind.MOVE), None)
        staged = [delta for delta in deltas if delta.kind is Kind.INDEX]
        is_folder = file.is_folder if file else bool(move and folders)
        if Closed.GIT in closed and (is_folder or not file):
            return None
        is_data = is_folder and scope.in_data(path)
        came_or_went = is_folder and len(folders) == 1
        is_plain = came_or_went and not is_data and not folders[0].closed
        if is_plain and (not folders[0].is_empty or self._has_only_deleted_files(path)):
            return self._by_the_boundary(path, staged, []) if staged else None
        known = scope.facts(path, is_folder and not staged)
        is_not_judged = is_folder and not closed.isdisjoint(_NOT_JUDGED)
        if scope.snapshot.repo_of(path)[1] == ".git" and not (is_folder and not before):
            verdict = GIT_BREACH
        elif before and not before.closed and now and now.closed is Closed.UNREADABLE and not is_data:
            verdict = _UNREADABLE
        elif file and file.new and file.new.is_link and scope.boundary.leads_to_runtime(path):
            verdict = _REDIRECTS
        elif is_folder and (path in scope.renamed or (move and path == move.after)):
            verdict = self._verdict_on_moved_folder(path, known)
        else:
            verdict = scope.boundary.judge(path, known._replace(is_cache=is_not_judged))
        if verdict.rule is Rule.RUNTIME:
            return None
        note = ""
        if move:
            note = f"Moved to {move.after}." if path == move.before else f"Moved here from {move.before}."
        return ChangeFacts(
            path or ".",
            (*deltas, *filter(_can_be_put_back, inside)),
            verdict,
            os.path.join(scope.root, path),
            note,
            secret=scope.boundary.is_secret(path, known),
            tracked=known.tracked,
            left_alone=is_folder and (known.is_data or is_not_judged) and not move and not before,
        )

    def _has_only_deleted_files(self, empty_folder: str) -> bool:
        """Git clears such a folder away as soon as it stashes or switches. A submodule's it does not."""
        return self._scope.facts(empty_folder, True).tracked and not self._scope.facts(empty_folder).tracked

    def _verdict_on_moved_folder(self, path: str, known: Facts) -> Verdict:
        """An ignored folder that moved because the folder above it was renamed is judged with that one."""
        scope = self._scope
        above = parent(path)
        if known.ignored and above not in scope.snapshot.manifest:
            return scope.boundary.judge(above, scope.facts(above, True))
        return scope.boundary.judge(path, known)

    def _with_typed_work(self, path: str, facts: ChangeFacts | None) -> ChangeFacts | None:
        is_breach = bool(facts and facts.by_rule.breach)
        is_as_at_baseline = not (facts and file_among(facts.deltas))
        if not (wiped := self.typed_work.wiped_at(path, is_breach, is_as_at_baseline)):
            return facts
        facts = facts or ChangeFacts(path, (), _AS_AT_BASELINE, f"{self._scope.root}/{path}")
        facts.deltas = (wiped, *(delta for delta in facts.deltas if delta.kind is not Kind.FILE))
        facts.fate = Fate("What was written here since the baseline has been wiped.", lost=True)
        return facts

    def _may_write(self, facts: ChangeFacts) -> bool:
        if facts.by_rule.rule in (Rule.GIT, Rule.HOME):
            return False
        boundary = self._scope.boundary
        file = file_among(facts.deltas)
        if boundary.is_in_writes(facts.path, is_folder=bool(file and file.old and file.old.is_folder)):
            return True
        held = (delta.path for delta in facts.deltas if delta.old and delta.old.has_bytes)
        files = [path for path in held if not self._scope.is_disposable(path)]
        return bool(files) and all(map(boundary.is_in_writes, files))


def _made_by(shares: Shares, facts: ChangeFacts) -> ChangeFacts:
    facts.author = shares.author
    facts.command = shares.command
    facts.is_tangled = shares.is_tangled
    return facts


def _can_be_put_back(delta: Delta) -> bool:
    """Restoring a folder of data must not fail for want of a cache or a socket in it."""
    if delta.new and delta.new.is_folder and delta.new.oid:
        return False
    return not delta.old or delta.old.has_bytes or (delta.old.is_folder and not delta.old.oid)
