"""All that one run learns about who wrote what: from the witness, from hooks, and from its own writes.

All of it goes through the witness's notes, so that a recovery comes to the same answers.
"""

import os
import shlex
import time
from bisect import bisect_right, insort
from collections.abc import Collection
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from sssf.core.base.errors import StoreError
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Entry, Value, ancestors, parent, same
from sssf.core.base.protocol.events import NO_WITNESS
from sssf.core.base.state_home import home_folder
from sssf.core.base.system.witness import notes
from sssf.core.base.text import decode, storable
from sssf.core.guard.authors.held_tally import Drop, HeldTally, Rename
from sssf.core.guard.authors.made_elsewhere import LastWrites, MadeElsewhere
from sssf.core.guard.authors.steps import UNKNOWN, HeardProgram, Step, Unknown, is_same_version
from sssf.core.store.tree.store import Store

# The run's own notes. A new baseline was taken at this time.
_BASELINE = "baseline"
# A cause of doubt, its words or nothing once it is over, and the paths that an edit tool has named.
_DOUBT = "doubt"
# A delta's key, the order in which it was seen, its value before and after, and who changed it unheard until then.
_STEP = "step"
# A delta's key, whose value a person has called their own.
_CLAIM = "claim"
# A repository's prefix, and the list of its object files that are held by now.
_OBJECTS = "objects"
# A time in clock ticks since boot, and whose a process is that begins then: the agent's, the person's or nobody's.
_STARTS = "starts"

WATCHING = "the agent runs elsewhere"
_LONGEST_COMMAND = 300
_APPLIES_A_STASH = regex(r"\bgit .*(stash apply\b|(checkout|restore)\b.*[ ='\"]stash(?![\w./-]))")
_PERSONS_SECONDS = 3
# A file's times come from a clock that can be this far behind, in nanoseconds.
_CLOCK_STEP = 10_000_000


class Cause(StrEnum):
    """Why a change that the witness did not hear may still be the agent's."""

    NO_WITNESS = "no witness"
    HANDED_OVER = "handed over"
    OWN_CODE = "own code"


class Uncertainty(NamedTuple):
    reason: str
    named: frozenset[str] = frozenset()


def _boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return ""


def _ticks(moment: float) -> int:
    """A `time.monotonic` value, as /proc gives the start of a process."""
    since_boot = time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
    return int((since_boot - time.monotonic() + moment) * os.sysconf("SC_CLK_TCK"))


def is_removal_behind_git(step: Step) -> bool:
    """Git removes its own files all day, and any other program that does so is destroying them.

    A step that has not ended may be one, as when its process was frozen or killed.
    """
    return step.after in (None, UNKNOWN) and isinstance(step.before, Entry) and step.command.program != "git"


def is_packing(step: Step) -> bool:
    return "pack-refs" in step.command.line


def _stands_alone(path: str | int, step: Step) -> bool:
    """A version that was removed behind git's back may have to come back. Packing moves refs that are anyone's."""
    if str(path).endswith(".lock"):
        return False
    return is_packing(step) or ("/.git/" in f"/{path}" and is_removal_behind_git(step))


def _value(noted: Any) -> Value:
    return Entry(*noted) if isinstance(noted, tuple) else noted


class AuthorEvidence:
    """`folder` is the run's own. Paths are relative to `root` if they lie in it, as a delta's are."""

    def __init__(self, folder: Path, root: str, store: Store, algorithm: str) -> None:
        self.folder = folder
        self.run = folder.name
        self.log = str(folder / "notes")
        self._prefix = os.path.join(root, "")
        self._store = store
        self._algorithm = algorithm
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_new = not os.path.exists(self.log)
        self._writer = notes.NoteWriter(self.log) if is_new or os.stat(self.log).st_mode & 0o200 else None
        self._reader = notes.NoteReader(self.log)
        self._order = 0
        # Steps up to this one are never merged with later ones.
        self._settled = 0
        self._commands: dict[int, HeardProgram] = {}
        self._starts: list[tuple[int, Author | None]] = []
        self._contents: dict[Entry, int | bytes] = {}
        # A row is judged again and again, and its versions may be large.
        self._stored: dict[Entry, Entry] = {}
        # The versions that the agent found, as opposed to made. A folder's rename leaves one at two paths.
        self._found: set[Entry] = set()
        self._doubted_since: int | None = None
        self._doubted_times: list[tuple[int, int]] = []
        self._changed: set[str] = set()
        # What the witness heard, by path or inode, and what the run noted itself, by a delta's key.
        self.heard: dict[str | int, list[Step]] = {}
        self.noted: dict[str, list[Step]] = {}
        # A file that was made and removed again leaves no step. For one that git made, this has its last writer.
        self.checked_out: dict[str, HeardProgram] = {}
        self.claimed: dict[str, int] = {}
        self.objects: dict[str, str] = {}
        self.has_heard_inodes = False
        self.unfinished: set[str | int] = set()
        # When the latest of the steps that have been heard of ended.
        self.last_end = 0
        # For each folder in which writes are heard only roughly, one step that never ends.
        self.touched: dict[str, Step] = {}
        # The folders with any write below them.
        self.written_below: dict[str, HeardProgram] = {}
        self.doubts: dict[Cause, Uncertainty] = {}
        self.privileged: list[str] = []
        self._has_applied_a_stash = False
        self._knows_of_commands = False
        self._has_lacked_the_witness = False
        # What the witness has held since the baseline, and the places in our own state that it has kept from harm.
        self.tally = HeldTally(str(self._path(os.fsencode(home_folder()))))
        self.refused: list[str] = []
        self.made_elsewhere = MadeElsewhere()
        self.last_outside = LastWrites()
        # Each environment's packages, as they were last listed.
        self.installed: dict[str, dict[str, str]] = {}
        if is_new:
            self._note(notes.HEADER, notes.FORMAT, _boot(), os.fsencode(self._prefix))

    def close(self) -> None:
        self._reader.close()
        if self._writer:
            self._writer.close()

    @property
    def order(self) -> int:
        return self._order

    @property
    def has_gaps(self) -> bool:
        """Whether notes may be missing, as after a full disk or a power cut."""
        return self._reader.has_gaps

    @property
    def has_doubted(self) -> bool:
        return bool(self.doubts or self._doubted_times) or self.has_gaps

    def _note(self, kind: str, *fields: object) -> None:
        if self._writer:
            self._writer.add(kind, *fields)

    def note_baseline(self, taken: int) -> None:
        """`taken` is a `time.time_ns` from before the tree was read for it."""
        self._note(_BASELINE, taken)

    def note_doubt(self, cause: Cause, reason: str, named: Collection[str] = ()) -> None:
        self._note(_DOUBT, str(cause), reason, tuple(named))

    def note_step(self, key: str, order: int, before: Value, after: Value, unheard: Author) -> None:
        values = (tuple(value) if isinstance(value, Entry) else value for value in (before, after))
        self._note(_STEP, key, order, *values, str(unheard))

    def note_claim(self, key: str) -> None:
        self._note(_CLAIM, key)

    def note_objects(self, prefix: str, list_id: str) -> None:
        self._note(_OBJECTS, prefix, list_id)

    def note_calls(self, is_open: bool) -> None:
        """Whether any tool call is open from now on."""
        # A process's start is rounded down to a tick, so the call is given the whole of its last one.
        self._note(_STARTS, _ticks(time.monotonic()) + (not is_open), str(Author.AGENT) if is_open else None)

    def note_key(self, pressed: float) -> None:
        """The person pressed a key while no tool call was open. What the CLI starts next, it starts for them."""
        self._note(_STARTS, _ticks(pressed), str(Author.OTHER))

    def note_prompt(self) -> None:
        """Their last key sent a prompt, so it explains no process, even if a tool's hook should fail to come."""
        self._note(_STARTS, _ticks(time.monotonic()), None)

    def author_of(self, command: HeardProgram) -> Author:
        """The eldest process that is known to be someone's decides for all that it starts."""
        for start in reversed(command.starts):
            position = bisect_right(self._starts, start, key=lambda each: each[0])
            since, author = self._starts[position - 1] if position else (0, None)
            if author is Author.AGENT or (author and start <= since + _PERSONS_SECONDS * os.sysconf("SC_CLK_TCK")):
                return author
        return Author.AGENT

    def unheard_author(self, path: str, value: Value = None) -> Author:
        """Who has changed this path, if the witness did not hear it. A write through mmap may be seen late."""
        if not self.has_doubted:
            return Author.OTHER
        if any(path in doubt.named for doubt in self.doubts.values()):
            return Author.AGENT
        if self.doubts or self.has_gaps:
            return Author.UNSURE
        written = max(value.mtime, value.ctime) if isinstance(value, Entry) and value.has_bytes else 0
        position = bisect_right(self._doubted_times, written, key=lambda times: times[0])
        return Author.UNSURE if position and written <= self._doubted_times[position - 1][1] else Author.OTHER

    def writer_of_links_in(self, folder: str) -> HeardProgram | None:
        """A file with several names, as git's objects have once they are held, is heard only by its inode."""
        if self.has_heard_inodes:
            for path in Path(folder).rglob("*"):
                with suppress(OSError):
                    if steps := self.heard.get(path.lstat().st_ino):
                        return steps[-1].command
        return None

    def with_content(self, entry: Entry) -> Entry:
        """A version that the witness held, now in the store. Any other comes back as it is."""
        stored = self._stored.get(entry)
        if not stored or not self._store.has_copy(stored.oid):
            stored = self._put_in_store(entry)
        if stored.oid != entry.oid:
            self._stored[entry] = stored
        return stored

    def _put_in_store(self, entry: Entry) -> Entry:
        source = self._contents.get(entry)
        if isinstance(source, int):
            return entry._replace(oid=self._store.put_bytes(self._reader.content(source, entry.size), self._algorithm))
        if source:
            with suppress(OSError):
                link = self.folder / os.fsdecode(source)
                # Whoever had the file open could still write to it.
                if is_same_version(Entry.of(link.lstat())._replace(inode=entry.inode), entry):
                    return entry._replace(oid=self._store.hold(str(link), self._algorithm).oid)
        return entry

    def catch_up(self) -> None:
        for note, content_at in self._reader.new_notes():
            self._order += 1
            self._take(note, content_at)

    def take_changed(self) -> set[str]:
        """The paths of which something has been heard since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def _take(self, note: tuple[Any, ...], content_at: int) -> None:
        match note:
            case (notes.BEGAN, _, place, thread, version):
                self._begin(self._path(place), self._commands[thread], self._entry(version, content_at))
            case (notes.ENDED, at, place, version):
                self._end(self._path(place), self._entry(version, content_at), at)
            case (notes.ENDED_UNREAD, at, place):
                self._end(self._path(place), UNKNOWN, at)
            case (notes.TOUCHED, _, place, thread):
                folder = parent(str(self._path(place)))
                first = self.touched[folder].order if folder in self.touched else self._order
                self.touched[folder] = Step(first, UNKNOWN, UNKNOWN, Author.OTHER, self._commands[thread])
                self._note_below(folder, self._commands[thread])
            case (notes.COMMAND, _, thread, line, starts):
                words = [decode(word) for word in line.rstrip(b"\0").split(b"\0")] if line else []
                self._commands[thread] = HeardProgram(storable(shlex.join(words)[:_LONGEST_COMMAND]), starts)
                self.note_command(self._commands[thread].line)
            case (notes.UNHEARD, at, thread, server) if self.author_of(self._commands[thread]) is Author.AGENT:
                reason = f"it handed work to {decode(server)}" if server else "one of its writes could not be read"
                self._set_doubt(Cause.HANDED_OVER, Uncertainty(reason), at)
            case (notes.ABSENT, at):
                self._set_doubt(Cause.NO_WITNESS, Uncertainty(NO_WITNESS), at)
            case (notes.PRIVILEGED, _, _, program):
                self.privileged.append(storable(os.path.basename(decode(program))))
            case (notes.HEADER, _, version, *fields):
                if version > notes.FORMAT:
                    raise StoreError(f"{self.log} was written by a newer sssf. Upgrade.")
                boot, prefix = fields
                self._reader.has_gaps |= boot != _boot()
                # The work tree may have been renamed since the notes were written.
                self._prefix = decode(prefix)
            case (notes.TAKEN | notes.LEFT | notes.MOVED | notes.SET_ASIDE | notes.PACKAGES | notes.DROPPED, *_):
                self._take_holding(note)
            case (notes.MADE, at, place, version) if made := self._entry(version, 0):
                self.made_elsewhere.note(decode(place), made.size)
                self.last_outside.note(decode(place), Step(self._order, UNKNOWN, made, Author.OTHER, ended=at))
            case (notes.CHANGING, at, place, with_all_below):
                if with_all_below:
                    self.last_outside.forget_below(decode(place))
                self.last_outside.note(decode(place), Step(self._order, UNKNOWN, None, Author.OTHER, ended=at))
            case (notes.RENAMED, _, old, new):
                self.made_elsewhere.note_renamed_folder(decode(old), decode(new))
            case (notes.REFUSED, _, place):
                self.refused.append(storable(decode(place)))
            case (kind, at, *fields):
                self._take_own(kind, at, fields)

    def _take_holding(self, note: tuple[Any, ...]) -> None:
        tally = self.tally
        path = str(self._path(note[2]))
        match note:
            case (notes.TAKEN, at, _, thread, kind, version, problem, is_followed) if old := self._entry(version, 0):
                tally.note_taken(path, kind, old, problem, is_followed, self._commands[thread], at)
            case (notes.LEFT, at, _, version):
                tally.note_left(path, self._entry(version, 0), at)
            case (notes.MOVED, _, _, thread, kind, source, target, version) if old := self._entry(version, 0):
                move = Rename(str(self._path(target)), old.inode, kind, self._commands[thread])
                tally.note_moved(path, str(self._path(source)), move, old.is_folder)
            case (notes.SET_ASIDE, _, _, where):
                tally.note_set_aside(path, decode(where))
            case (notes.DROPPED, _, _, thread, lines):
                tally.note_dropped(path, Drop(decode(b"\n".join(lines)), self._commands[thread]))
            case (notes.PACKAGES, at, _, thread, installed):
                # An agent that lives on from an earlier phase has given its listing already.
                before = installed or self.installed.get(path, {})
                tally.note_packages(path, before, self._commands[thread], at)

    def _take_own(self, kind: str, at: int, fields: list[Any]) -> None:
        if kind == _DOUBT:
            self._set_doubt(Cause(fields[0]), Uncertainty(fields[1], frozenset(fields[2])), at)
        elif kind == _STARTS:
            insort(self._starts, (fields[0], Author(fields[1]) if fields[1] else None), key=lambda each: each[0])
        elif kind == _BASELINE:
            self._forget_before(fields[0])
        elif kind == _OBJECTS:
            self.objects[fields[0]] = fields[1]
        elif kind == _CLAIM:
            self._settled = self.claimed[fields[0]] = self._order
        elif kind == _STEP:
            key, order, before, after, unheard = fields
            self._settled = self._order
            before = _value(before)
            step = Step(order, before, before if fields[2] == after else _value(after), Author(unheard), ended=at)
            self.noted.setdefault(key, []).append(step)

    def _path(self, place: bytes | int) -> str | int:
        if isinstance(place, int):
            return place
        path = decode(place)
        return "" if f"{path}/" == self._prefix else path.removeprefix(self._prefix)

    def _entry(self, version: notes.Version, content_at: int) -> Entry | None:
        if not version:
            return None
        mode, size, mtime, ctime, inode, is_copied, link = version
        entry = Entry(mode, "", size, mtime, ctime, inode)
        if is_copied or link:
            self._contents[entry] = link or content_at
        return entry

    def _begin(self, path: str | int, command: HeardProgram, before: Entry | None) -> None:
        unheard = self.unheard_author(str(path), before)
        steps = self.heard.setdefault(path, [])
        if (
            before
            and before.has_bytes
            and not (steps and steps[-1].after is not UNKNOWN and same(steps[-1].after, before))
        ):
            self._found.add(before)
        steps.append(Step(self._order, before, UNKNOWN, unheard, command))
        self.unfinished.add(path)
        if isinstance(path, str):
            self._changed.add(path)
            self._note_below(parent(path), command)
            if path in self.checked_out or (not before and command.program == "git" and ".git/" not in path):
                self.checked_out[path] = command
        else:
            self.has_heard_inodes = True

    def _end(self, path: str | int, after: Entry | Unknown | None, at: int) -> None:
        if path not in self.unfinished:
            return
        self.unfinished.remove(path)
        steps = self.heard[path]
        last = steps[-1]
        last.after, last.ended = after, at
        self.last_end = max(self.last_end, at)
        if len(steps) > 1 and self._follows_on(steps[-2], last) and not any(_stands_alone(path, s) for s in steps[-2:]):
            self._merge(steps.pop(-2), last)
        if last.before is None and after is None and len(steps) == 1:
            del self.heard[path]
        if isinstance(path, str):
            self._changed.add(path)

    def _merge(self, earlier: Step, later: Step) -> None:
        first, again = earlier.before, later.before
        # After a removal that failed, the witness lets go of the file, and holds it anew for the next try.
        if isinstance(first, Entry) and isinstance(again, Entry) and again in self._contents and same(first, again):
            first = again
        for version in (earlier.after, later.before):
            if isinstance(version, Entry) and version not in (first, later.after):
                self._drop_content(version)
        later.before, later.unheard = first, earlier.unheard

    def _follows_on(self, earlier: Step, later: Step) -> bool:
        """Whether two steps can be kept as one. Outside a tool call, word of a person's key may be still to come."""
        if earlier.order <= self._settled or earlier.after is UNKNOWN or later.before is UNKNOWN:
            return False
        is_known = not self._starts or self._starts[-1][1] is Author.AGENT or earlier.command == later.command
        is_one_author = is_known and self.author_of(earlier.command) is self.author_of(later.command)
        return is_one_author and is_same_version(earlier.after, later.before)

    def _drop_content(self, entry: Entry) -> None:
        if entry not in self._found and isinstance(link := self._contents.pop(entry, None), bytes):
            (self.folder / os.fsdecode(link)).unlink(missing_ok=True)

    def _note_below(self, folder: str, command: HeardProgram) -> None:
        for above in (folder, *ancestors(folder)):
            if self.written_below.get(above) is command:
                return
            self.written_below[above] = command

    def note_command(self, text: str) -> None:
        """One that the witness heard, or that the agent named in a tool call."""
        self._knows_of_commands = True
        self._has_applied_a_stash |= bool(_APPLIES_A_STASH.search(text[:_LONGEST_COMMAND]))

    @property
    def may_have_applied_a_stash(self) -> bool:
        """With neither the witness nor a tool call to go by, any command may have run."""
        return self._has_applied_a_stash or (self._has_lacked_the_witness and not self._knows_of_commands)

    def _set_doubt(self, cause: Cause, doubt: Uncertainty, at: int) -> None:
        if doubt.reason:
            self._has_lacked_the_witness |= cause is Cause.NO_WITNESS
            self.doubts[cause] = doubt
            self._doubted_since = self._doubted_since or at
        elif self.doubts.pop(cause, None) and not self.doubts and self._doubted_since:
            self._doubted_times.append((self._doubted_since - _CLOCK_STEP, at - _CLOCK_STEP))
            self._doubted_since = None

    def _forget_before(self, baseline: int) -> None:
        """A step that was going on as the baseline was taken begins from there."""
        self.heard = {
            path: kept
            for path, steps in self.heard.items()
            if (kept := [step for step in steps if not step.ended or step.ended >= baseline])
        }
        for steps in self.heard.values():
            if not steps[0].ended:
                steps[0].before = UNKNOWN
        self._changed = {path for path in self.heard if isinstance(path, str)}
        self._found = set()
        self.noted = {}
        self.checked_out = {}
        self.claimed = {}
        self.objects = {}
        self.touched = {}
        self.written_below = {}
        self.tally.begin_anew()
        self._stored = {}
        self._settled = self._order
