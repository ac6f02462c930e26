"""Recognising a tool that sets itself up, by the table in policy/tools.py."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from sssf.core.base.errors import StoreError
from sssf.core.base.model.entry import Delta, Entry, Kind, ancestors, join
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.policy.patterns import ANY_NAME, PatternSet
from sssf.core.base.policy.tools import SUBMODULES, TOOLS, Declaration, Tool
from sssf.core.base.text import decode
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git.submodules import FreshSubmodules


@cache
def _patterns(texts: tuple[str, ...]) -> PatternSet:
    return PatternSet(texts)


def _is_empty(entry: Entry | None) -> bool:
    # A folder is listed as a change only when no file in it is. One that is not entered has an id.
    return entry is None or (not entry.oid if entry.is_folder else not entry.size)


class ToolSetup:
    """Each method returns the tool that accounts for a change, or None. `prefix` is that of a repository."""

    def __init__(self, base: SnapshotFacts) -> None:
        self._base = base
        self._declared: dict[tuple[Tool, str], list[str]] = {}
        self._submodules: dict[str, FreshSubmodules] = {}
        groups = ((tool.scratch, tool.records, tool.creates, tool.placeholders) for tool in TOOLS)
        self._any = _patterns(tuple(text for group in groups for texts in group for text in texts))

    def of_path(self, deltas: Sequence[Delta], verdict: Verdict) -> Tool | None:
        if len(deltas) != 1:
            return None
        delta = deltas[0]
        if delta.kind is Kind.INDEX and delta.repo:
            is_intention = all(record is None or str(record).startswith("I") for record in (delta.before, delta.after))
            return self.driver(delta.repo.prefix) if is_intention else None
        if delta.kind is not Kind.FILE:
            return None
        return self._of_own_file(delta, verdict) or self._of_submodule_file(delta)

    def _of_own_file(self, delta: Delta, verdict: Verdict) -> Tool | None:
        subject = f"{delta.path}/{ANY_NAME}" if delta.is_folder else delta.path
        is_named = self._any.matches(delta.path) or (delta.is_folder and self._any.matches(subject))
        if not is_named or self._base.facts(delta.path, delta.is_folder).tracked:
            return None
        is_guarded = verdict.rule in (Rule.PROTECTED, Rule.FORBIDDEN)
        for tool in self._in_use(""):
            if _patterns(tool.scratch).matches(subject):
                return tool
            if delta.new and not is_guarded and _patterns(tool.records).matches(subject):
                return tool
            if _is_empty(delta.old) and _is_empty(delta.new) and _patterns(tool.placeholders).matches(delta.path):
                return tool
            if not delta.old and _patterns(tool.creates).matches(subject) and self._is_in_a_new_folder(delta):
                return tool
        return None

    def _is_in_a_new_folder(self, delta: Delta) -> bool:
        return delta.is_folder or next(ancestors(delta.path), "") not in self._base.snapshot.manifest

    def _of_submodule_file(self, delta: Delta) -> Tool | None:
        repo = self._base.snapshot.repo_of(delta.path)[0]
        prefix = repo.dirs.prefix
        if delta.old or not delta.new or not self._places(SUBMODULES, prefix):
            return None
        submodules = self._submodules.setdefault(prefix, FreshSubmodules(self._base.root, repo))
        return SUBMODULES if submodules.has_checked_out(delta.path, delta.new) else None

    def driver(self, prefix: str) -> Tool | None:
        return next((tool for tool in TOOLS if tool.drives_git and self._places(tool, prefix)), None)

    def of_placeholder(self, name: str, delta: Delta) -> Tool | None:
        """`name` is that of a file in git's folder."""
        if not (_is_empty(delta.old) and _is_empty(delta.new)):
            return None
        return next((tool for tool in TOOLS if f".git/{name}" in tool.placeholders), None)

    def of_setting(self, prefix: str, key: str, old: list[str], new: list[str]) -> Tool | None:
        """A tool may set a key or change its own value, but never replace the user's or remove one."""
        for tool in TOOLS if new else ():
            for name, value in tool.settings:
                for place in self._places(tool, prefix) if re.fullmatch(name, key) else ():
                    wanted = value.replace("{}", re.escape(place))
                    is_users = old and tool is SUBMODULES
                    if not is_users and all(re.fullmatch(wanted, each) for each in old + new):
                        return tool
        return None

    def of_hook(self, prefix: str, old: bytes | None, new: bytes) -> Tool | None:
        """A new hook must bear the tool's mark. One that was there may differ only as two installs do."""
        for tool in self._in_use(prefix):
            if tool.hook_mark and tool.hook_mark in decode(new):
                if old is None:
                    return tool
                varying = re.compile(f"^({tool.hook_varies})$", re.MULTILINE)
                if old != new and varying.sub("", decode(old)) == varying.sub("", decode(new)):
                    return tool
        return None

    def of_excludes(self, old: bytes, new: bytes) -> Tool | None:
        if not new.startswith(old):
            return None
        added = [line for line in decode(new.removeprefix(old)).splitlines() if line]
        tools = (tool for tool in TOOLS if tool.excludes and added)
        return next((tool for tool in tools if all(re.fullmatch(tool.excludes, line) for line in added)), None)

    def _in_use(self, prefix: str) -> Iterator[Tool]:
        return (tool for tool in TOOLS if not tool.declared_by or self._places(tool, prefix))

    def _places(self, tool: Tool, prefix: str) -> list[str]:
        """Where the repository declares this tool, relative to its own root."""
        if (tool, prefix) not in self._declared:
            found = (path for declaration in tool.declared_by for path in self._find(declaration, prefix))
            self._declared[tool, prefix] = [path.removeprefix(prefix) for path in found]
        return self._declared[tool, prefix]

    def _find(self, declaration: Declaration, prefix: str) -> Iterator[str]:
        snapshot = self._base.snapshot
        folders = [prefix.removesuffix("/")]
        if declaration.anywhere:
            holders = ((path, folder.names + folder.subfolders) for path, folder in snapshot.manifest.items())
            folders = [path for path, names in holders if declaration.name in names and f"{path}/".startswith(prefix)]
        for path in (join(folder, declaration.name) for folder in folders):
            entry = snapshot.manifest.entry(path)
            with suppress(StoreError):
                text = declaration.containing
                if entry and (not text or text in decode(snapshot.repos[prefix].store.read(entry.oid))):
                    yield path
