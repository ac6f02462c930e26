"""From the writes to git's files to the steps of one ref or one index entry.

Git's files have many writers. An agent's `git status` rewrites the whole index, and owns none of it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from sssf.core.base.errors import EXPECTED, StoreError
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, is_within
from sssf.core.base.system.witness import notes
from sssf.core.base.text import decode
from sssf.core.guard.authors.evidence import AuthorEvidence, is_packing, is_removal_behind_git
from sssf.core.guard.authors.steps import UNKNOWN, Step, Unknown, is_same_version
from sssf.core.store.tree.git import reflog, refs
from sssf.core.store.tree.git.index import Index, is_index_file, scratch_repository
from sssf.core.store.tree.git.state import GitState

# What happened to each entry or ref between two versions of a file.
Differences = dict[str, tuple[str | None, str | None]]
# A value that no ref or index entry has, so that a step which begins with it leaves a gap before it.
_ANYTHING = "?"
# Reading a version of a large index takes a tenth of a second.
_MOST_INDEXES_READ = 20


def _on_disk(place: str) -> Entry | None:
    with suppress(OSError):
        return Entry.of(os.lstat(place))
    return None


class GitSteps:
    """For one repository. `base` is its state at the snapshot."""

    def __init__(self, evidence: AuthorEvidence, root: str, base: GitState) -> None:
        self._evidence = evidence
        self._root = root
        self._base = base
        self._dirs = base.dirs
        self._index_changes = lru_cache(256)(self._compare_indexes)
        self._packed_changes = lru_cache(256)(self._compare_packed_refs)
        self._stashes_in = lru_cache(256)(self._read_stashes)
        self._refs_in_tables = lru_cache(256)(self._read_tables)
        self._packed_in = lru_cache(8)(self._read_packed_refs)

    def _heard(self, place: str) -> list[Step]:
        """The agent's removal of a file, and our making it again, are one step."""
        path = self._path(place)
        steps = self._evidence.heard.get(path, [])
        for ours in self._evidence.noted.get(f"{Kind.FILE}:{path}", ()):
            last = next((step for step in reversed(steps) if step.order < ours.order), None)
            if last and last.after is None and ours.before is None:
                steps = [replace(last, after=ours.after) if step is last else step for step in steps]
        return steps

    def _places_heard(self) -> list[str]:
        tops = tuple(self._path(f"{folder}/") for folder in (self._dirs.git_dir, self._dirs.common_dir))
        paths = (path for path in self._evidence.heard if isinstance(path, str) and path.startswith(tops))
        return [os.path.join(self._root, path) for path in paths]

    def rebuilding(self, from_snapshot: Sequence[Delta], agents: Sequence[Delta], part: str) -> list[Delta]:
        """What makes a removed git folder, or the `part` of it, again as it was at that moment.

        `agents` is the agent's share of the snapshot's files. Others may have made more files since.
        """
        if self._evidence.doubts or self._evidence.has_gaps:
            return list(agents)
        removed = self._removed_by_the_agent(part)
        deltas = {each.path: each for each in agents}
        if self._path(f"{self._dirs.git_dir}/HEAD") in removed:
            # A file of the snapshot's that the agent did not remove had gone already, as a ref does when it is packed.
            # But removals among the objects are not heard one by one, and the path to borrowed history lies there.
            objects = self._path(f"{self._dirs.common_dir}/objects")
            deltas = {
                each.path: each
                for each in from_snapshot
                if each.path in removed or is_within(each.path, objects) or not (each.old and each.old.has_bytes)
            }
        for path, version in removed.items():
            is_gone = version.has_bytes and not os.path.lexists(os.path.join(self._root, path))
            if is_gone and (held := self._evidence.with_content(version)).oid:
                deltas[path] = Delta(Kind.FILE, path, held, None, lasting=True)
        return list(deltas.values())

    def may_have_removed_it(self) -> bool:
        """The git folder. Not if all that the agent removed in it is what git itself clears away, as in a gc."""
        evidence = self._evidence
        steps = (step for name in ("HEAD", "refs") for step in self._heard(f"{self._dirs.git_dir}/{name}"))
        removals = (step for step in steps if step.after in (None, UNKNOWN))
        by_git = any(evidence.author_of(step.command) is Author.AGENT for step in removals)
        return evidence.has_doubted or by_git or bool(self._removed_by_the_agent(""))

    def removed_worktree_records(self) -> dict[str, Entry]:
        """By place, what the agent removed of git's files about worktrees that others have added since the snapshot."""
        evidence = self._evidence
        folder = f"{self._dirs.common_dir}/worktrees/"
        if self._path(folder[:-1]) not in evidence.written_below:
            return {}
        removed = {}
        for place in self._places_heard():
            name = place.removeprefix(folder).partition("/")[0]
            if not place.startswith(folder) or folder + name in self._base.files or place.endswith(".lock"):
                continue
            last = evidence.heard[self._path(place)][-1]
            made = evidence.heard.get(self._path(folder + name))
            is_others = not made or made[0].before is not None
            is_gone = evidence.author_of(last.command) is Author.AGENT and not os.path.lexists(place)
            if is_others and is_gone and isinstance(last.before, Entry):
                removed[place] = evidence.with_content(last.before)
        return {place: entry for place, entry in removed.items() if entry.oid or entry.is_folder}

    def _removed_by_the_agent(self, part: str) -> dict[str, Entry]:
        removed = {}
        for place in self._places_heard():
            if place.endswith(".lock") or (part and not is_within(place, f"{self._dirs.common_dir}/{part}")):
                continue
            steps = filter(is_removal_behind_git, self._evidence.heard[self._path(place)])
            agents = [step for step in steps if self._evidence.author_of(step.command) is Author.AGENT]
            if agents and isinstance(version := agents[-1].before, Entry):
                removed[self._path(place)] = version
        return removed

    def _path(self, place: str) -> str:
        return place.removeprefix(f"{self._root}/")

    def of_index_entry(self, path: str) -> list[Step]:
        place = f"{self._dirs.git_dir}/index"
        if not (steps := self._heard(place)) or self._has_one_writer(place):
            return self._as_a_whole(place)
        found = []
        for step in steps:
            if (changes := self._changes_to_index(step)) is None:
                return self._as_a_whole(place)
            if change := changes.get(path.removeprefix(self._dirs.prefix)):
                found.append(replace(step, before=change[0], after=change[1]))
        return found

    def of_ref(self, name: str) -> list[Step]:
        if tables := reflog.tables_list(self._base, name):
            return self._of_tables(tables, name)
        return self._of_stash() if name == refs.STASH else self._of_plain_ref(name)

    def _of_tables(self, place: str, name: str) -> list[Step]:
        """`place` is their list. Git reads the refs from each version of it that the agent found or left."""
        if not (steps := self._heard(place)) or self._has_one_writer(place):
            return self._as_a_whole(place)
        found = []
        try:
            for step in steps:
                versions = (step.before, _on_disk(place) if step.after is UNKNOWN else step.after)
                before, after = (self._refs_in_tables(version).get(name) for version in versions)
                found += [replace(step, before=before, after=after)] if before != after else []
        except EXPECTED:
            return self._as_a_whole(place)
        return found

    def _read_tables(self, version: Value | Unknown) -> dict[str, str]:
        held = self._evidence.folder / os.fsdecode(notes.TABLES)
        if not isinstance(version, Entry) or not held.exists():
            raise StoreError("those tables were not held")
        listed = self._text(version)
        with scratch_repository(self._base.store, self._dirs) as env:
            view = Path(env["GIT_DIR"])
            with (view / "config").open("a") as config:
                config.write("refstorage = reftable\n")
            (view / "reftable").mkdir()
            (view / "reftable/tables.list").write_text(listed)
            for table in map(os.path.basename, listed.split()):
                (view / "reftable" / table).symlink_to((held / table).resolve(strict=True))
            return refs.read(self._dirs._replace(git_dir=str(view)))

    def _of_plain_ref(self, name: str) -> list[Step]:
        folder = self._dirs.git_dir if name == "HEAD" else self._dirs.common_dir
        loose = self._heard(f"{folder}/{name}")
        steps = list(filter(None, (self._of_loose_ref(name, step) for step in loose)))
        if any(step.after is None for step in steps):
            return steps
        return sorted([*steps, *self._of_packed_ref(name, loose)], key=lambda step: step.order)

    def entries_written(self) -> set[str]:
        """The repository's paths whose index entries were lately written, if someone else wrote the index too."""
        place = f"{self._dirs.git_dir}/index"
        steps = [] if self._has_one_writer(place) else self._heard(place)[-_MOST_INDEXES_READ:]
        return {path for step in steps for path in self._changes_to_index(step) or ()}

    def files_written(self) -> list[str]:
        """The places in git's folder that the agent has written, and someone else too."""
        return [place for place in self._places_heard() if not self._has_one_writer(place)]

    def _changes_to_index(self, step: Step) -> Differences | None:
        place = f"{self._dirs.git_dir}/index"
        before = self._base.files.get(place) if step.before is UNKNOWN else step.before
        try:
            return self._index_changes(before, _on_disk(place) if step.after is UNKNOWN else step.after)
        except EXPECTED:
            # Not remembered, since it may be readable later, as when git's folder is back.
            return None

    def _of_stash(self) -> list[Step]:
        """Git keeps the list in a log, and shows none of it once the ref itself has gone."""

        def value(version: Value | Unknown) -> Value | Unknown:
            return UNKNOWN if version is UNKNOWN else self._stashes_in(version)

        log = f"{self._dirs.common_dir}/logs/{refs.STASH}"
        steps = None
        with suppress(*EXPECTED):
            if not self._has_one_writer(log):
                steps = [replace(each, before=value(each.before), after=value(each.after)) for each in self._heard(log)]
        if steps is None:
            steps = self._as_a_whole(log)
        with suppress(*EXPECTED):
            of_ref = self._of_plain_ref(refs.STASH)
            if of_ref and of_ref[-1].after is None and _on_disk(log):
                listed = self._stashes_in(self._base.store.hold(log, self._dirs.algorithm))
                steps.append(replace(of_ref[-1], before=listed))
        return steps

    def _read_stashes(self, version: Value) -> str | None:
        return refs.stashes_in_log(self._dirs, self._text(version), self._base.refs.get(refs.STASH))

    def _has_one_writer(self, place: str) -> bool:
        """Whether the agent's steps lead all the way from the snapshot's version of this file to the present one."""
        last: Value | Unknown = self._base.files.get(place)
        for step in self._heard(place):
            if not _meets(last, step.before) or self._evidence.author_of(step.command) is Author.OTHER:
                return False
            last = step.after
        return _meets(last, _on_disk(place))

    def _as_a_whole(self, place: str) -> list[Step]:
        """For a file that is not read key by key. If others wrote it too, nobody can say whose a key is."""
        steps = [step for step in self._heard(place) if self._evidence.author_of(step.command) is Author.AGENT]
        if not steps:
            return []
        if self._has_one_writer(place):
            return [replace(steps[-1], before=UNKNOWN, after=UNKNOWN, ended=0)]
        return [replace(steps[-1], before=_ANYTHING, after=UNKNOWN, unheard=Author.UNSURE, ended=0)]

    def _text(self, version: Value) -> str:
        return decode(self._content(version)) if isinstance(version, Entry) else ""

    def _content(self, version: Entry) -> bytes:
        return self._base.store.read(version.oid or self._evidence.with_content(version).oid)

    def _of_loose_ref(self, name: str, step: Step) -> Step | None:
        """Without a file of its own, a ref has its packed value. Packing only shows what value it had."""

        def value(version: Value | Unknown) -> Value | Unknown:
            with suppress(*EXPECTED):
                if isinstance(version, Entry):
                    return self._text(version).strip()
            return UNKNOWN

        before, after = value(step.before), value(step.after)
        if step.after is None:
            after = self._packed_during(step).get(name)
        elif step.before is None and (old := self._value_before(name, step)) not in (None, after):
            before = old
        if not isinstance(step.after, Entry) and (is_packing(step) or (isinstance(after, str) and after == before)):
            return replace(step, before=before, after=before) if step.ended and before is not UNKNOWN else None
        return replace(step, before=before, after=after)

    def _value_before(self, name: str, step: Step) -> str | None:
        """For a ref that had no file. The line that the same command added to its log outlasts a later packing."""
        if packed := self._packed_during(step).get(name):
            return packed
        for each in self._heard(f"{self._dirs.common_dir}/logs/{name}"):
            if each.command == step.command and isinstance(each.before, Entry) and isinstance(each.after, Entry):
                with suppress(*EXPECTED, IndexError):
                    return reflog.gained(*map(self._content, (each.before, each.after)))[0].old or None
        return None

    def _packed_during(self, step: Step) -> dict[str, str]:
        """Nothing, if someone else has packed since."""
        place = f"{self._dirs.common_dir}/packed-refs"
        later = (each.before for each in self._heard(place) if each.order > step.order)
        version = next(later, _on_disk(place))
        with suppress(*EXPECTED):
            if isinstance(version, Entry) and (not step.ended or version.mtime < step.ended):
                return self._packed_in(version)
        return {}

    def _of_packed_ref(self, name: str, loose: list[Step]) -> Iterator[Step]:
        """`loose` are the writes to the ref's own file, whose value hides the packed one."""
        was_hidden = any(step.after is None and not is_packing(step) for step in loose)
        for step in self._heard(f"{self._dirs.common_dir}/packed-refs"):
            if step.before is UNKNOWN or step.after is UNKNOWN or is_packing(step):
                continue
            changes = self._packed_changes(step.before, step.after)
            if changes is None:
                yield replace(step, before=_ANYTHING, after=UNKNOWN, unheard=Author.UNSURE)
            elif name in changes and not changes[name][1]:
                yield replace(step, before=UNKNOWN if was_hidden else changes[name][0], after=None)
            # A library may pack too, and that gives a ref no new value.
            elif name in changes and not loose:
                yield replace(step, before=UNKNOWN, after=changes[name][1])

    def _read_packed_refs(self, version: Entry) -> dict[str, str]:
        place = f"{self._dirs.common_dir}/packed-refs"
        return refs.packed(decode(Path(place).read_bytes()) if version == _on_disk(place) else self._text(version))

    def _compare_packed_refs(self, before: Value, after: Value) -> Differences | None:
        try:
            old, new = refs.packed(self._text(before)), refs.packed(self._text(after))
        except EXPECTED:
            return None
        return {name: (old.get(name), new.get(name)) for name, _ in old.items() ^ new.items()}

    def _compare_indexes(self, before: Value, after: Value) -> Differences:
        return self._index(before).differences(self._index(after))

    def _index(self, version: Value) -> Index:
        git_dir, store = self._dirs.git_dir, self._base.store
        if not isinstance(version, Entry):
            return Index(store, self._dirs, {})
        if is_same_version(version, self._base.files.get(f"{git_dir}/index")):
            return self._base.index
        if oid := self._evidence.with_content(version).oid:
            shared = {name: f"{git_dir}/{name}" for name in filter(is_index_file, os.listdir(git_dir))}
            return Index(store, self._dirs, shared | {"index": str(store.blobs / oid)})
        if is_same_version(version, _on_disk(f"{git_dir}/index")):
            return Index.on_disk(store, self._dirs)
        raise StoreError("that version of the index was not held")


def _meets(one: Value | Unknown, other: Value | Unknown) -> bool:
    return one is UNKNOWN or other is UNKNOWN or is_same_version(one, other)
