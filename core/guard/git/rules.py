"""The verdict on each change to one repository's own state."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Author, Change
from sssf.core.base.model.entry import Delta, same
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.policy.tools import RUNS_CODE, Tool, is_harmless_setting
from sssf.core.guard.git import baseline as git_baseline
from sssf.core.guard.git.carried import Carried, in_work_trees
from sssf.core.guard.git.setup import ToolSetup
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git import losses, refs, settings
from sssf.core.store.tree.git.changes import GitChange, GitComparison, Nature
from sssf.core.store.tree.git.commits import Commits

GIT_BREACH = Verdict(Rule.GIT, True, "git's own state")
FORCED_PUSH = Verdict(Rule.GIT, False, "a forced push")
PUSHED_OVER_WORK = Verdict(Rule.GIT, False, "a forced push over changes that are carried nowhere")
MAY_COMMIT = Verdict(Rule.GIT, False, "may_commit")
_SHARED = Verdict(Rule.GIT, False, "shared with other worktrees, and left alone")
_POPPED_HERE = Verdict(Rule.GIT, False, "shared with other worktrees, and not popped in one of those")
_HARMLESS = Verdict(Rule.GIT, False, "a harmless setting")
_KEY = Verdict(Rule.GIT, False, "a tool's key")
NEW = Verdict(Rule.GIT, False, "new, and left alone")


def is_agents_pop(row: Change) -> bool:
    """For the row of a shared list of stashes. Without the witness, it goes by where the edits are."""
    return row.author is Author.AGENT or row.verdict == _POPPED_HERE


def set_up_by(tool: Tool) -> Verdict:
    return Verdict(Rule.GIT, False, f"{tool.name} setting itself up")


def _tracking_that_goes_with(
    breaches: list[str], changed: set[str], old: settings.Settings, new: settings.Settings
) -> Iterator[str]:
    """The changed keys of branches that were removed, or that name a remote which is being put back."""
    remotes = {key.removeprefix("remote.").rpartition(".")[0] for key in breaches if key.startswith("remote.")}
    for key in (key for key in changed if key.startswith("branch.")):
        remote = f"{key.rpartition('.')[0]}.remote"
        if key not in new or remotes.intersection(old.get(remote, []) + new.get(remote, [])):
            yield key


class GitRules:
    def __init__(self, knowledge: SnapshotFacts, comparison: GitComparison, tools: ToolSetup) -> None:
        self._knowledge = knowledge
        self._comparison = comparison
        self._tools = tools
        self._base = comparison.base
        self._prefix = comparison.base.dirs.prefix
        self._settings: dict[bytes, settings.Settings] = {}
        self._popped_elsewhere: set[str] = set()

    def judge(self, found: GitChange, was_heard: bool) -> Iterator[Change]:
        """`was_heard` says that the witness heard the agent do it."""
        delta = found.deltas[0]
        if found.nature is Nature.NEW:
            yield self._listed(found, NEW)
        elif found.nature is Nature.FORCED_PUSH:
            yield self._listed(found, FORCED_PUSH)
        elif found.nature is Nature.PUSHED_OVER_WORK:
            yield self._listed(found, PUSHED_OVER_WORK)
        elif found.nature is Nature.KEY_DESTROYED:
            yield replace(self._change(found, _KEY, lost=True), secret=True)
        elif found.nature is Nature.SHARED_REF and self._base.is_shared:
            if delta.after or not self._was_cleared_away(found.name):
                yield self._shared_ref(found)
        elif found.nature is Nature.SHARED_FILE:
            yield from self._shared_file(found, was_heard)
        elif found.name and (tool := self._tools.of_placeholder(found.name, delta)):
            yield self._listed(found, set_up_by(tool))
        else:
            yield self._change(found, GIT_BREACH)

    def _change(self, found: GitChange, verdict: Verdict, left_alone: bool = False, lost: bool = False) -> Change:
        place = os.path.join(self._knowledge.root, found.deltas[0].path)
        note = f"{found.note[0].upper()}{found.note[1:]}." if found.note else ""
        return Change(found.path, found.deltas, verdict, place, lost=lost, left_alone=left_alone, note=note)

    def _listed(self, found: GitChange, verdict: Verdict) -> Change:
        return self._change(found, verdict, left_alone=True)

    def _was_cleared_away(self, ref: str) -> bool:
        return git_baseline.agreed(self._knowledge.root, self._base, f"{self._base.dirs.common_dir}/{ref}") is not None

    def _shared_ref(self, found: GitChange) -> Change:
        """Anyone in another work tree may have done it, so it is never undone unasked."""
        delta = found.deltas[0]
        verdict = _SHARED
        if found.name == refs.STASH:
            lost = self._has_lost_stash(delta)
            if not lost and not self._popped_elsewhere.issuperset(refs.stashes_only_in(delta.before, delta.after)):
                verdict = _POPPED_HERE
            note = "a stash is gone, and no work tree has its edits" if lost else "a stash was popped"
        else:
            lost = delta.before is not None and losses.has_lost_commits(self._comparison.now, str(delta.before))
            noun = "branch" if found.name.startswith(refs.BRANCHES) else "ref"
            fate = "is gone" if delta.after is None else "was moved"
            note = f"the {noun} {refs.short(found.name)} {fate}, and nothing else has its commits" if lost else ""
        if lost or found.name == refs.STASH:
            # A prune may follow, so bringing the ref back must bring its commits too.
            found = found._replace(deltas=(delta, self._comparison.objects_delta()))
        return self._change(found._replace(note=note), verdict, left_alone=True, lost=lost)

    def _has_lost_stash(self, delta: Delta) -> bool:
        dirs, now = self._base.dirs, self._comparison.now
        old, new = ([entry.split()[0] for entry in refs.stashes(each)] for each in (delta.before, delta.after))
        commits = Commits(dirs, now.store)
        others = [folder for git_dir, folder in refs.work_trees(dirs).items() if git_dir != dirs.git_dir]
        elsewhere = Carried(commits, [self._base.head], [], partial(in_work_trees, now.store, dirs, others))
        homes = [now.head, *refs.kept_tips(now.refs).difference(refs.kept_tips(self._base.refs))]
        folders = [os.path.join(self._knowledge.root, self._prefix), *others]
        stashes = [*new, *self._comparison.autostashes]
        anywhere = Carried(commits, homes, stashes, partial(in_work_trees, now.store, dirs, folders))
        for stash in set(old).difference(new, self._popped_elsewhere):
            # What its owner does with the edits afterwards is their own affair.
            if elsewhere.has_stash(stash):
                self._popped_elsewhere.add(stash)
            elif not anywhere.has_stash(stash) and losses.has_lost_commits(now, stash):
                return True
        return False

    def _shared_file(self, found: GitChange, was_heard: bool) -> list[Change]:
        delta = found.deltas[0]
        place = os.path.join(self._knowledge.root, delta.path)
        in_snapshot = delta.old
        if agreed := git_baseline.agreed(self._knowledge.root, self._base, place):
            delta = delta._replace(before=agreed.entry)
            found = found._replace(deltas=(delta,))
            if same(delta.before, delta.after):
                return []
        store = self._base.store
        try:
            old = store.read(delta.old.oid) if delta.old else None
            new = git_baseline.content_of(delta.new, place, store) if delta.new else None
            keeps_mode = not (delta.old and delta.new) or delta.old.mode == delta.new.mode
            if found.name == "config" and old is not None and new is not None and keeps_mode and in_snapshot:
                return self._config(found, store.read(in_snapshot.oid), old, new, was_heard)
        except EXPECTED:
            return [self._change(found, GIT_BREACH)]
        tool = None
        if new is not None and found.name.startswith("hooks/"):
            tool = self._installer(found.name, old, new)
        elif new is not None and found.name == "info/exclude":
            tool = self._tools.of_excludes(old or b"", new)
        if tool:
            return [self._listed(found, set_up_by(tool))]
        has_lost_lines = was_heard and not set((old or b"").splitlines()) <= set((new or b"").splitlines())
        if found.name.startswith("info/") and self._base.is_shared and not has_lost_lines:
            return [self._listed(found, _SHARED)]
        return [self._change(found, GIT_BREACH)]

    def _installer(self, name: str, old: bytes | None, new: bytes) -> Tool | None:
        """The pre-commit tool moves a hook that it finds to NAME.legacy, and goes on running it."""
        place = f"{self._base.dirs.common_dir}/{name.removesuffix('.legacy')}"
        files = self._comparison.now.files
        was_moved = place in self._base.files and same(self._base.files[place], files.get(f"{place}.legacy"))
        if was_moved and f"{place}.legacy" not in self._base.files and os.path.isfile(place):
            return self._tools.of_hook(
                self._prefix, None, git_baseline.content_of(files[place], place, self._base.store)
            )
        return self._tools.of_hook(self._prefix, old, new)

    def _parsed(self, content: bytes) -> settings.Settings:
        if content not in self._settings:
            self._settings[content] = settings.parse(content)
        return self._settings[content]

    def _config(
        self, found: GitChange, in_snapshot: bytes, baseline: bytes, content: bytes, was_heard: bool
    ) -> list[Change]:
        """Key by key, so that a rollback leaves the keys that are not ours to undo."""
        delta = found.deltas[0]
        assert delta.old
        old = self._parsed(baseline)
        new = self._parsed(content)
        differing = settings.differing(old, new)
        changed = differing & settings.differing(self._parsed(in_snapshot), new)
        breaches = []
        listed = {}
        for key in sorted(key for key in changed if not key.startswith("branch.")):
            if tool := self._tools.of_setting(self._prefix, key, old.get(key, []), new.get(key, [])):
                listed[key] = set_up_by(tool)
            elif self._knowledge.boundary.may_commit and is_harmless_setting(key, new.get(key, [])):
                listed[key] = _HARMLESS
            elif self._base.is_shared and not RUNS_CODE.fullmatch(key) and not (was_heard and key not in new):
                listed[key] = _SHARED
            else:
                breaches.append(key)
        changes = []
        if breaches:
            goal = delta.old
            undone = {*breaches, *_tracking_that_goes_with(breaches, changed, old, new)}
            if differing != undone:
                store = self._base.store
                mended = settings.edited(content, {key: old.get(key, []) for key in undone}, store)
                goal = store.hold_bytes(mended, goal.mode, self._base.dirs.algorithm)
            note = f"changed: {', '.join(breaches)}"
            changes.append(self._change(found._replace(deltas=(delta._replace(before=goal),), note=note), GIT_BREACH))
            delta = delta._replace(after=goal)
        if listed:
            others = found._replace(deltas=(delta,), note=f"changed: {', '.join(listed)}")
            verdicts = set(listed.values())
            is_agents_own = verdicts == {_HARMLESS} and not self._base.is_shared
            changes.append(self._change(others, next(iter(listed.values())), left_alone=not is_agents_own))
        return changes
