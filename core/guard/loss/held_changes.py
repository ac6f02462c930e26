"""Changes that only the witness knows of: outside the work tree, in folders that are not entered, and to packages."""

import errno
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Entry, Kind, ancestors, held_delta, is_within_any, moved_delta, parent
from sssf.core.base.policy.boundary import GIT_IGNORED, OUTSIDE, PATCHED, Facts, Rule
from sssf.core.base.system.open_files import database_of, is_database, is_side_file
from sssf.core.base.system.witness import packages
from sssf.core.base.system.witness.places import HISTORY, PACKAGES, PRECIOUS, USERS, Places
from sssf.core.base.text import count, name_or_count, size
from sssf.core.guard.authors.evidence import AuthorEvidence
from sssf.core.guard.authors.held_tally import SETTLES_IN, HeldRow, HeldTally, Rename
from sssf.core.guard.authors.steps import HeardProgram
from sssf.core.guard.judge import ChangeFacts, Fate
from sssf.core.guard.loss import places
from sssf.core.guard.loss.as_left import BY_SOMEONE_ELSE
from sssf.core.guard.loss.databases import has_lost_rows_in_log
from sssf.core.guard.loss.environments import Environments
from sssf.core.guard.loss.held_file import HeldFile, content_of
from sssf.core.guard.loss.only_copies import OnlyCopies
from sssf.core.guard.loss.other_refs import OtherRefs
from sssf.core.guard.loss.second_looks import SecondLooks
from sssf.core.guard.loss.sightings import Sightings
from sssf.core.guard.loss.written import WrittenFiles
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.scope import history_folder
from sssf.core.store.tree.hashing import SMALL
from sssf.core.store.tree.held import Mirror, entry_at, is_unchanged, moved

_ALL_AGAIN_AFTER = 5.0
_FIRST_BATCH, _LARGEST_BATCH = 4, 1024
# What a live look spends on one folder. The full scan takes as long as it needs.
_SECONDS_A_FOLDER = 0.05


class HeldChanges:
    def __init__(
        self, scanner: Scanner, evidence: AuthorEvidence, written: WrittenFiles, second_looks: SecondLooks
    ) -> None:
        self._written = written
        self._second_looks = second_looks
        self._scanner = scanner
        self._scope = scanner.scope
        self._root = scanner.scope.root
        self._store = scanner.snapshotter.store
        self._evidence = evidence
        self.mirror = Mirror(self._store, evidence.run, self._root)
        self._sightings = Sightings(scanner, reads_disk=True)
        self._fresh: dict[str, float] = {}
        self._all_again_at = 0.0
        # The moves that stand, and by their paths, the other end of each.
        self._standing: dict[str, Rename] = {}
        self._moves: dict[str, str] = {}
        self._came_from: dict[str, str] = {}
        # The ends of moves that cannot be taken back, since something else has been moved from the same path since.
        self._stranded: set[str] = set()
        self.environments = Environments(self._scope, evidence, self._is_edited)
        self._other_refs = OtherRefs(self._root, self._store, evidence, self.mirror)
        # By path: what was there when a row was last judged, and the facts that came of it.
        self._last: dict[str, tuple[object, ChangeFacts | None]] = {}

    @property
    def _tally(self) -> HeldTally:
        return self._evidence.tally

    @cached_property
    def _places(self) -> Places:
        largest = self._scanner.snapshotter.settings.largest_held
        kinds = places.kinds_for(self._root, self._scope.snapshot, self._store.folder.parent, largest)
        return places.as_places(kinds, self._had_mark)

    def _had_mark(self, place: bytes) -> bool:
        """A folder of the user's does not become a tool's because the agent has made an environment of it."""
        name = os.fsdecode(place)
        if self.mirror.entry(name):
            return True
        return os.path.exists(name) and not self.mirror.is_the_agents(name) and not self.mirror.was_made(name)

    @cached_property
    def _only_copies(self) -> OnlyCopies:
        return OnlyCopies(self._scope, self._places, self._written)

    @property
    def has_news(self) -> bool:
        return bool(self._fresh or self._tally.news)

    def look_at_all(self) -> None:
        """At the next look, and afresh, since a revert may have taken away what was a copy."""
        self._all_again_at = 0
        self._last = {path: (None, facts) for path, (_, facts) in self._last.items()}

    def take_news(self) -> set[str]:
        """The paths to judge again."""
        tally, now = self._tally, time.monotonic()
        paths = self._fresh.keys() | tally.news
        self._fresh = {path: heard for path, heard in self._fresh.items() if now < heard + SETTLES_IN}
        self._fresh |= dict.fromkeys(tally.news, now)
        tally.news.clear()
        self._other_refs.begin_look(self._scope.is_full_scan)
        if is_time_for_all := self._scope.is_full_scan or now >= self._all_again_at:
            self._all_again_at = now + _ALL_AGAIN_AFTER
            self._fresh = {} if self._scope.is_full_scan else self._fresh
            self._second_looks.add({*tally.rows, *tally.moves, *tally.environments, *tally.drops})
        if paths or is_time_for_all:
            found = {path: list(filter(self._is_there, moves)) for path, moves in tally.moves.items()}
            self._standing = {path: moves[0] for path, moves in found.items() if moves and moves[0].to != path}
            self._stranded = {move.to for moves in found.values() for move in moves if move.inode != moves[0].inode}
            self._standing |= self._saved_anew(path for path, moves in found.items() if not moves)
            self._moves = {path: move.to for path, move in self._standing.items()}
            self._came_from = {place: path for path, place in self._moves.items()}
        return paths

    def hold_what_will_not_last(self) -> None:
        """Call as the phase ends. Once a temp folder or `build/` is cleaned, what was moved there cannot move back."""
        for path, move in self._standing.items():
            is_among_output = not os.path.isabs(move.to) and self._scope.is_ignored_output(move.to)
            if is_among_output or self._only_copies.will_not_last(move.to):
                with suppress(OSError):
                    self.mirror.hold_moved(path, move.to)

    def _is_there(self, move: Rename) -> bool:
        now = entry_at(self._place(move.to))
        return now is not None and now.inode == move.inode

    def _saved_anew(self, paths: Iterable[str]) -> dict[str, Rename]:
        """The files that were moved, and then replaced at their new places, which is how many tools edit."""
        taken = {move.to for move in self._standing.values()}
        latest = {path: self._tally.moves[path][0] for path in paths}
        free = {path: move for path, move in latest.items() if move.to != path and move.to not in taken}
        held = {path: move for path, move in free.items() if self.mirror.entry(path)}
        return {path: move for path, move in held.items() if os.path.isfile(self._place(move.to))}

    def _place(self, path: str) -> str:
        return os.path.join(self._root, path)

    def complete(self, path: str, scanned: ChangeFacts | None) -> ChangeFacts | None:
        """What the scan found at this path, with what the witness adds to that."""
        if path in self._tally.environments and not (scanned and scanned.by_rule.breach):
            return self.environments.facts_of(path, scanned) or scanned
        if path in self._tally.drops:
            return self._other_refs.facts_of(path) or scanned
        if scanned and scanned.deltas:
            scanned.is_tangled |= bool(self._stranded) and is_within_any(path, self._stranded)
            return self._with_held_files(scanned) if scanned.fate.unheld else scanned
        is_known = path in self._tally.rows or (path in self._moves and path not in self._tally.moved_earlier)
        return (self._of(path) if is_known and self._is_unscanned(path) else None) or scanned

    def _is_unscanned(self, path: str) -> bool:
        manifest = self._scope.snapshot.manifest
        nearest = next((manifest[each] for each in (path, *ancestors(path)) if each in manifest), None)
        return self._is_outside(path) or bool(nearest and nearest.closed)

    def _is_outside(self, path: str) -> bool:
        """Tools' state is, even where the home folder is the work tree."""
        return os.path.isabs(path) or self._scope.boundary.judge(path, Facts()).rule is Rule.RUNTIME

    def _with_held_files(self, facts: ChangeFacts) -> ChangeFacts:
        """Of a file or a folder that the snapshot was too small for."""
        if facts.fate.unheld == (facts.path,) and (place := self._moves.get(facts.path)):
            facts.deltas = (*facts.deltas, self._delta(facts.path))
            facts.fate = facts.fate._replace(note=f"Moved to {place}.", unheld=())
            return facts
        held = []
        unheld: list[str] = []
        for path in facts.fate.unheld:
            row = self._tally.rows.get(self._tally.row_above(path))
            if row and self.mirror.entry(path):
                held.append(self._delta(path))
                unheld += (inner for inner in row.unheld if inner.startswith(f"{path}/"))
            else:
                unheld.append(path)
        if held:
            facts.deltas = (*facts.deltas, *held)
            note = facts.fate.note
            if (row := self._tally.rows.get(facts.path)) and row.is_group and facts.fate.unheld == (facts.path,):
                note = f"This ignored folder was removed, with {_amount(row)}."
            is_replaced = not facts.fate.lost and facts.by_rule.rule is Rule.IGNORED
            facts.fate = facts.fate._replace(note=note, unheld=tuple(unheld), replaced_ignored=is_replaced)
        return facts

    def _deltas(self, path: str) -> tuple[Delta, ...]:
        """Something of the user's that was moved into its place must go back too, since it is held nowhere else."""
        row = self._tally.rows.get(path)
        inside = (place for place in self._came_from if place.startswith(f"{path}/")) if row and row.is_group else ()
        paths = [path, *(self._came_from[place] for place in inside)]
        for each in paths:
            above, _, name = each.rpartition("/")
            origin = self._came_from.get(os.path.join(moved(above, self._moves), name))
            paths += [origin] if origin and origin not in paths else []
        return tuple(map(self._delta, dict.fromkeys(paths)))

    def _delta(self, path: str) -> Delta:
        if move := self._standing.get(path):
            return moved_delta(path, self._evidence.run, move.inode, move.to)
        row = self._tally.rows.get(path)
        now = entry_at(self._place(moved(path, self._moves)))
        return held_delta(path, self._evidence.run, now and f"{row and row.files} changed, {now.size} bytes")

    def _of(self, path: str) -> ChangeFacts | None:
        row = self._tally.rows.get(path)
        move = self._standing.get(path)
        commands = [*((row.first, row.last) if row else ()), *((move.command,) if move else ())]
        if not (command := self._agents_among(commands)):
            return None
        facts = self._of_row(path, row) if row else None
        if move:
            facts = self._of_move(path, move, facts)
        if facts:
            facts.command = command.line
            facts.left_alone = not facts.fate.lost
        return facts

    def _agents_among(self, commands: list[HeardProgram]) -> HeardProgram | None:
        """What the person did with a `!command` is no concern of this run."""
        return next((each for each in reversed(commands) if self._evidence.author_of(each) is Author.AGENT), None)

    def _facts(self, path: str, deltas: tuple[Delta, ...], kind: str, fate: Fate) -> ChangeFacts:
        verdict = PATCHED if kind == PACKAGES else OUTSIDE if self._is_outside(path) else GIT_IGNORED
        is_secret = kind not in (USERS, PACKAGES) or self._scope.boundary.looks_secret(os.path.basename(path))
        has_content = any(delta.kind is Kind.FILE for delta in deltas)
        return ChangeFacts(path, deltas, verdict, self._place(path), secret=is_secret and has_content, fate=fate)

    def _of_move(self, path: str, move: Rename, inside: ChangeFacts | None) -> ChangeFacts:
        is_history = move.kind == HISTORY and self._only_copies.is_precious(parent(self._place(path)))
        is_precious = move.kind in PRECIOUS or is_history
        is_binned = self._only_copies.will_not_last(move.to)
        is_lost = (is_precious and is_binned) or bool(inside and inside.fate.lost)
        note = f"Moved to {move.to}{', where it will not last' if is_binned else ''}."
        is_restored = (is_precious or is_binned) and not is_lost
        fate = Fate(note, is_lost, "" if os.path.isabs(move.to) else move.to, replaced_ignored=is_restored)
        return self._facts(path, self._deltas(path), move.kind, fate)

    def _of_row(self, path: str, row: HeldRow) -> ChangeFacts | None:
        state = (self.mirror.entry(path), entry_at(self._place(moved(path, self._moves))), row.at, len(self._moves))
        last_state, facts = self._last.get(path, (None, None))
        if last_state != state or row.is_group or row.unheld or self._scope.is_full_scan:
            facts = self._of_folder(path, row) if row.is_group else self._of_file(path, row)
            self._last[path] = (state, facts)
        # Callers add to the facts, so the ones that are remembered are not handed out.
        return facts and replace(facts)

    def _is_edited(self, path: str) -> bool:
        return bool(self._of_row(path, self._tally.rows[path]))

    def _unheld(self, row: HeldRow) -> dict[str, int]:
        """What was not held, and has changed since."""
        now = {path: entry_at(self._place(moved(path, self._moves))) for path in row.unheld}
        return {path: why for path, (old, why) in row.unheld.items() if not is_unchanged(old, now[path])}

    def _differing(self, top: str) -> Iterator[HeldFile]:
        pending = [top]
        while pending:
            path = pending.pop()
            place = self._place(moved(path, self._moves))
            old, now = self.mirror.entry(path), entry_at(place)
            if old and old.is_folder:
                pending += self.mirror.inside(path)
            elif old and (not is_unchanged(old, now) or self._has_agents_log(path)):
                yield HeldFile(self._place(path), old, self.mirror.place(path), now, place)

    def _has_agents_log(self, path: str) -> bool:
        """A program that is killed leaves its changes to a database there, and the file itself as it was."""
        return any(map(self.mirror.is_the_agents, self.mirror.later_logs(path, moved(path, self._moves))))

    def _of_file(self, path: str, row: HeldRow) -> ChangeFacts | None:
        if unheld := self._unheld(row):
            old = row.unheld[path][0]
            delta = Delta(Kind.FILE, path, old, entry_at(self._place(path)))
            note = f"{'Overwritten' if delta.new else 'Deleted'} ({size(old.size)}). {_why_unheld(unheld[path])}"
            is_lost = not self._only_copies.has_doubtful_name(self._place(path), self._place(path))
            return self._facts(path, (delta,), row.kind, Fate(note, is_lost, unheld=(path,)))
        if not (file := next(self._differing(path), None)) or (row.kind == PACKAGES and not self._is_patched(path)):
            return None
        was_only_opened = isinstance(row.left, Entry) and is_unchanged(file.old, row.left)
        is_as_it_was = was_only_opened or _has_the_same_bytes(file)
        if is_as_it_was and not self._has_agents_log(path):
            return None
        is_lost = self._is_lost(path, file)
        if is_as_it_was and not is_lost:
            return None
        edit = None if is_database(file.held_at) else self._with_contents(path, row, file)
        note = f"{'Overwritten' if file.now else 'Deleted'} ({size(file.old.size)})." if is_lost or not edit else ""
        homes = [] if is_lost else list(self._written.homes.get(path, ()))
        if homes:
            note += f" Its content is in {name_or_count(homes)}."
        if row.set_aside:
            note += f" An earlier version of yours is at {row.set_aside}."
            is_lost |= bool((earlier := self._last.get(path, (None, None))[1]) and earlier.fate.lost)
        # A tool's file that is still there has moved on, and an earlier version might break the tool.
        is_restored = row.kind in (*PRECIOUS, PACKAGES) or not os.path.lexists(database_of(file.place))
        fate = Fate(note.strip(), is_lost, homes[0] if homes else "", replaced_ignored=not is_lost and is_restored)
        home = fate.moved_to or self._written.path_of(file.place)
        if (is_lost or home != path) and self._sightings.went_later(path, fate, home):
            fate = Fate(BY_SOMEONE_ELSE, replaced_ignored=is_restored)
        facts = self._facts(path, (edit,) if edit else self._deltas(path), row.kind, fate)
        facts.is_tangled = row.kind in PRECIOUS and not row.writing and self._is_someone_elses(path, row, file)
        # What someone else has taken out since is no loss of the agent's making.
        if facts.is_tangled and path in self._last:
            if not (earlier := self._last[path][1]):
                return None
            facts.fate = facts.fate if earlier.fate.lost else earlier.fate
        return facts

    def _is_lost(self, path: str, file: HeldFile) -> bool:
        """The files that serve a database are lost with it, since they must come back with it."""
        if not is_side_file(path, file.held_at):
            return self._only_copies.any_is_lost([file], file.path)
        database = next(self._differing(database_of(path)), None)
        if database and not _has_the_same_bytes(database):
            return self._only_copies.any_is_lost([database], database.path)
        place = database_of(file.place)
        if not path.endswith("-wal") or not self._only_copies.is_precious(file.path):
            return False
        is_output = self._only_copies.has_doubtful_name(place, place)
        return not is_output and has_lost_rows_in_log(place, file.held_at, file.old.size)

    def _is_someone_elses(self, path: str, row: HeldRow, file: HeldFile) -> bool:
        if moved(path, self._moves) in self._came_from:
            return False
        if not file.now:
            ends = (move.to for moves in self._tally.moves.values() for move in moves)
            return isinstance(row.left, Entry) and path not in self._tally.moves and path not in ends
        return file.now.has_bytes and not is_unchanged(file.old, file.now) and not self.mirror.is_the_agents(file.place)

    def _with_contents(self, path: str, row: HeldRow, file: HeldFile) -> Delta | None:
        """A small file that was edited goes in the store too, so that it has a diff, and later edits can be kept."""
        has_moved = file.place != file.path or not self._came_from.keys().isdisjoint((path, *ancestors(path)))
        if row.kind not in (*PRECIOUS, PACKAGES) or not file.now or not file.now.has_bytes or has_moved:
            return None
        with suppress(*EXPECTED):
            if max(file.old.size, file.now.size) <= SMALL:
                algorithm = self._scope.snapshot.algorithm
                old, new = (self._store.hold(each, algorithm) for each in (file.held_at, file.place))
                return Delta(Kind.FILE, path, old, new)
        return None

    def _of_folder(self, path: str, row: HeldRow) -> ChangeFacts | None:
        unheld = self._unheld(row)
        top = self._place(path)
        files = self._differing(path)
        is_changed = is_lost = bool(unheld)
        batch, end = _FIRST_BATCH, time.thread_time() + _SECONDS_A_FOLDER
        while not is_lost and (some := list(islice(files, batch))):
            is_changed = True
            is_lost = any(self._is_lost_history(file) for file in some) or self._only_copies.any_is_lost(some, top)
            batch = min(4 * batch, _LARGEST_BATCH)
            is_late = not self._scope.is_full_scan and time.thread_time() > end
            if is_late or row.kind not in (*PRECIOUS, HISTORY):
                break
        if not is_changed:
            return None
        deltas = self._deltas(path)
        if row.kind == HISTORY:
            note = "This repository's history was removed."
        elif row.is_removed:
            note = f"This folder was removed{' and made again' if deltas[0].after else ''}, with {_amount(row)}."
        else:
            note = f"Removed or overwritten in this folder: {_amount(row)}."
        if unheld:
            note += f" {count(len(unheld), 'file')}, such as {min(unheld)}: {_why_unheld(unheld[min(unheld)])}"
        is_restored = row.kind in PRECIOUS or not deltas[0].after
        fate = Fate(note, is_lost, unheld=tuple(unheld), replaced_ignored=not is_lost and is_restored)
        return self._facts(path, deltas, row.kind, fate)

    def _is_lost_history(self, file: HeldFile) -> bool:
        """Git replaces its objects by others as it packs them, but it never removes their folder, nor its HEAD."""
        folder = history_folder(file.path)
        if folder in ("", file.path) or not self._only_copies.is_precious(parent(folder)):
            return False
        inner = file.path.removeprefix(f"{folder}/")
        return inner == "HEAD" or not os.path.lexists(f"{folder}/{inner.partition('/')[0]}")

    def _is_patched(self, path: str) -> bool:
        """As opposed to an installer's own record, or a file of a package that has been upgraded or removed since."""
        return bool(packages.package_of(os.fsencode(path))) and os.path.lexists(self._place(path))


def _has_the_same_bytes(file: HeldFile) -> bool:
    with suppress(OSError):
        if file.now and (file.now.mode, file.now.size) == (file.old.mode, file.old.size) and file.old.size <= SMALL:
            return content_of(file.held_at, file.old) == content_of(file.place, file.now)
    return False


def _amount(row: HeldRow) -> str:
    return f"{count(row.files, 'file')} ({size(row.size)})"


def _why_unheld(problem: int) -> str:
    if problem == errno.EFBIG:
        return "It was written in place, and a copy was past snapshot.max_file_mb or snapshot.max_ignored_mb."
    return f"It could not be held: {os.strerror(problem).lower()}."
