"""A run's timeline: its checkpoints, what changed between them, and going back to one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.base.model.change import Author, Change
from sssf.core.base.model.entry import Delta, Kind, compose, same
from sssf.core.base.model.origin import Origin
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.policy.patterns import PatternSet
from sssf.core.base.text import decode, name_or_count, storable
from sssf.core.engine import secret_files
from sssf.core.engine.provenance import Write, origins_of_lines, remover_of, writes_in
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.checkpoints import Checkpoint, Moment, between, checkpoints_of
from sssf.core.store.state.documents import PhaseRecord, RunRecord
from sssf.core.store.tree.hashing import algorithm_of
from sssf.core.store.tree.store import Store

if TYPE_CHECKING:
    from sssf.core.engine.recovery.plans import Confirm, Plan

__all__ = ["Checkpoint", "Moment", "Patch", "Rewound", "Timeline"]

_OVERLAP = 1 << 14
# A prompt is a checkpoint of the tree before it. What it led to ends at the next one of these.
_ENDS_A_TURN = (Moment.PROMPT, Moment.TURN, Moment.END)


class Patch(NamedTuple):
    """`left_out` has the reason for each changed path that is not in it."""

    content: bytes
    left_out: dict[str, str]


class Rewound(NamedTuple):
    """`action` is the journal's id for it, and `changed` the number of paths."""

    action: str
    changed: int
    problems: list[str]

    @classmethod
    def of(cls, plan: "Plan") -> "Rewound":
        failed = [step for step in plan.listed if step.key in plan.failures]
        problems = [f"{step.path} was not restored: {plan.failures[step.key]}" for step in failed]
        return cls(plan.action.id, len(plan.listed) - len(failed), problems + plan.notes)


class Timeline:
    """A run's checkpoints, read once when this is made. A checkpoint's id is its number in the run, from 1."""

    def __init__(self, root: Path, run: str) -> None:
        self.root = root
        self.run = run
        with Workspace(root) as workspace:
            self.checkpoints = checkpoints_of(workspace.ledger, run)
            self.store = Store(workspace.store.folder)
            self.secrets = secret_files.known_to(workspace.ledger, run)
        for checkpoint in self.checkpoints:
            checkpoint.label = self.secrets.hide(checkpoint.label)
        self._secret = {path for checkpoint in self.checkpoints for path in checkpoint.secret}
        self._ignored = {path for checkpoint in self.checkpoints for path in checkpoint.ignored}

    def is_outdated(self) -> bool:
        """Whether a live run has taken a further checkpoint."""
        with Workspace(self.root) as workspace:
            return bool(workspace.ledger.find(kind=Checkpoint.KIND, id=f"{self.run}:{len(self.checkpoints) + 1}"))

    def require(self) -> None:
        if not self.checkpoints:
            raise UsageError(f"run {self.run} has no checkpoints: retention has dropped them, or it took none")

    def number(self, typed: str) -> int:
        self.require()
        word = typed.strip().removeprefix("#")
        if not (word.isdecimal() and len(word) < 10 and 1 <= int(word) <= len(self.checkpoints)):
            known = f"it has 1 to {len(self.checkpoints)}. See `sssf log {self.run}`."
            raise UsageError(f"run {self.run} has no checkpoint {typed!r}; {known}")
        return int(word)

    def touching(self, pattern: str) -> list[Checkpoint]:
        """Those at which a matching path has a new version, and the calls that wrote one."""
        try:
            matches = PatternSet([pattern]).matches
        except ValueError as error:
            raise UsageError(f"--path: {error}") from error
        return [each for each in self.checkpoints if any(map(matches, [*each.paths, *self.wrote(each.number)]))]

    def versions(self, path: str) -> list[int]:
        """The checkpoints at which this file has a new version."""
        return [each.number for each in self.checkpoints if any(step.path == path for step in each.steps)]

    @cached_property
    def _writes(self) -> list[Write]:
        origins: dict[Origin, Origin] = {}
        found = []
        for write in writes_in(self.checkpoints, self.store):
            origin = replace(write.origin, command="") if write.delta.path in self._secret else write.origin
            if origin not in origins:
                origins[origin] = origin.masked(self.secrets.hide_with_lookalikes)
            found.append(write._replace(origin=origins[origin]))
        return found

    @cached_property
    def _writes_by_maker(self) -> dict[int, list[Write]]:
        """By the checkpoint of their tool call, or, if they have none, by their own."""
        found: dict[int, list[Write]] = {}
        for write in self._writes:
            for number in write.calls or [write.number]:
                found.setdefault(number, []).append(write)
        return found

    @cached_property
    def _writes_by_checkpoint(self) -> dict[int, list[Write]]:
        return {number: list(writes) for number, writes in groupby(self._writes, lambda write: write.number)}

    def _of_call(self, number: int) -> list[Write]:
        """Where there are no hooks to tell of calls, a checkpoint's own news stands for one."""
        writes = self._writes_by_maker.get(number, [])
        return [write for write in writes if write.calls] if self._is_call(number) else writes

    def _is_call(self, number: int) -> bool:
        return self.checkpoints[number - 1].moment is Moment.TOOL

    def wrote(self, number: int) -> list[str]:
        """The files that this call changed."""
        return sorted({write.delta.path for write in self._of_call(number) if not write.delta.is_folder})

    def origins_of(self, number: int) -> list[Origin]:
        """Of what this call changed."""
        return list(dict.fromkeys(write.origin for write in self._of_call(number)))

    def unclaimed_at(self, number: int) -> dict[str, Author]:
        """The files that are new at this checkpoint, and that no row of the log is said to have written."""
        authors = dict.fromkeys(self.checkpoints[number - 1].paths, Author.OTHER)
        for write in self._writes_by_checkpoint.get(number, ()):
            if write.calls or not self._is_call(number):
                authors.pop(write.delta.path, None)
            elif write.delta.path in authors:
                authors[write.delta.path] = write.origin.author
        return authors

    def origins_at(self, number: int) -> list[Origin]:
        """Of what is new at this checkpoint."""
        return list(dict.fromkeys(write.origin for write in self._writes_by_checkpoint.get(number, ())))

    def call_behind(self, number: int) -> int | None:
        """The checkpoint of the one call that made what is new at this one, if there is just one."""
        calls = {call for write in self._writes_by_checkpoint.get(number, ()) for call in write.calls or [number]}
        return min(calls) if len(calls) == 1 and self.wrote(min(calls)) else None

    def origin_of(self, delta: Delta) -> Origin | None:
        """What last gave a file this version."""
        writes = (write for write in reversed(self._writes) if write.delta.path == delta.path)
        return next((write.origin for write in writes if same(write.delta.after, delta.after)), None)

    def origins_of_lines(self, path: str, content: bytes, only_last_phase: bool = False) -> list[Origin | None]:
        """`content` is the file after all that the run wrote to it."""
        starts = (each.number for each in self.checkpoints if each.moment is Moment.START)
        first = max(starts, default=0) if only_last_phase else 0
        writes = [write for write in self._writes if write.delta.path == path and write.number > first]
        return origins_of_lines(writes, content, self.store)

    def remover_of(self, path: str, line: bytes) -> Origin | None:
        """What last took a line with this text out of a file."""
        return remover_of([write for write in self._writes if write.delta.path == path], line, self.store)

    def json(self, checkpoint: Checkpoint) -> dict[str, Any]:
        origins = self.origins_of(checkpoint.number)
        return {
            "id": str(checkpoint.number),
            "run_id": checkpoint.run,
            "phase": checkpoint.phase,
            "at": checkpoint.at,
            "kind": checkpoint.moment,
            "label": storable(checkpoint.label),
            "paths": [storable(path) for path in checkpoint.paths],
            "wrote": [storable(path) for path in self.wrote(checkpoint.number)],
            "prompt": next((origin.prompt for origin in origins if origin.prompt), None),
            "commands": list(dict.fromkeys(origin.command for origin in origins if origin.command)),
        }

    def _change(self, delta: Delta, place: str = "") -> Change:
        rule = Rule.IGNORED if delta.path in self._ignored else Rule.WRITES
        return Change(delta.path or ".", (delta,), Verdict(rule, False, ""), place, secret=delta.path in self._secret)

    def _listed(self, deltas: list[Delta], in_tree: bool = False) -> list[Change]:
        files = [delta for delta in deltas if not delta.is_folder]
        changes = [self._change(delta, f"{self.root}/{delta.path}" if in_tree else "") for delta in files or deltas]
        return sorted(changes, key=lambda change: change.rank)

    def changes_at(self, number: int) -> list[Change]:
        """Since the checkpoint before."""
        return self._listed(self.checkpoints[number - 1].steps)

    def changes_in(self, number: int) -> list[Change]:
        """What a prompt's turn or a call went on to change; for any other checkpoint, what is new at it."""
        if self._is_call(number):
            return self._listed(compose(write.delta for write in self._of_call(number)))
        if self.checkpoints[number - 1].moment is not Moment.PROMPT:
            return self.changes_at(number)
        ends = (each.number for each in self.checkpoints[number:] if each.moment in _ENDS_A_TURN)
        return self._listed(between(self.checkpoints, number, next(ends, len(self.checkpoints))))

    def changes_to_now(self, number: int) -> list[Change]:
        from sssf.core.engine.recovery import rewinding

        with Workspace(self.root) as workspace:
            deltas, guard = rewinding.to_now(workspace, self.checkpoints, number)
            paths = (delta.path for delta in deltas)
            self._secret.update(path for path in paths if guard.boundary.is_secret(path, guard.scope.facts(path)))
        return self._listed(deltas, in_tree=True)

    def patch(self, first: str = "", last: str = "", everyones: bool = False) -> Patch:
        """The agent's work, unless `everyones` is asked for. Ignored files are no part of a change to apply."""
        from sssf.core.store.tree.git.patch import patch_of

        net = self._net_change(first, last)
        tangled: set[str] = set()
        if self.checkpoints and not everyones:
            net, tangled = self._agents_part(
                net, self.number(first or "1"), self.number(last or str(len(self.checkpoints)))
            )
        if not first and not last:
            net = self._with_work_in_no_checkpoint(net)
        oids = {entry.oid for delta in net for entry in (delta.old, delta.new) if entry and entry.has_bytes} - {""}
        unheld = {""} | (self.store.missing(oids, algorithm_of(min(oids))) if oids else set())
        deltas = []
        left_out = {}
        for delta in net:
            sides = [entry for entry in (delta.old, delta.new) if entry and entry.has_bytes]
            if not sides or delta.path in self._ignored or "/.git/" in f"/{delta.path}/":
                continue
            if delta.path in tangled:
                left_out[delta.path] = "someone else's edit overlaps the agent's; `--all` has both"
            elif delta.path in self._secret:
                left_out[delta.path] = "it may hold secrets"
            elif any(entry.oid in unheld for entry in sides):
                left_out[delta.path] = "its content is not held"
            elif self._would_show_a_secret(delta):
                left_out[delta.path] = "it holds a secret"
            else:
                deltas.append(delta)
        return Patch(patch_of(deltas, self.store), left_out)

    def _with_work_in_no_checkpoint(self, net: list[Delta]) -> list[Delta]:
        """What a workflow's own code wrote before its first phase or after its last, and a proposal yet to land."""
        from sssf.core.staging.proposal_records import unlanded

        with Workspace(self.root) as workspace:
            run = workspace.ledger.get(RunRecord, self.run)
            proposal = unlanded(workspace.ledger, self.run)
        if run and (own := set(run.own_paths)):
            net = [delta for delta in net if delta.path not in own]
            net += compose(delta for delta in run.accepted + run.provisional if delta.path in own)
        if proposal:
            self._secret.update(proposal.masked)
            return compose([*net, *proposal.deltas])
        return net

    def _agents_part(self, net: list[Delta], first: int, last: int) -> tuple[list[Delta], set[str]]:
        """Also returns the paths in which it cannot be told from others'. A fix by hand is part of the run's work."""
        from sssf.core.engine import stashes
        from sssf.core.engine.recovery import others_edits

        if first > last:
            deltas, tangled = self._agents_part([delta.inverse() for delta in net], last, first)
            return [delta.inverse() for delta in deltas], tangled
        with Workspace(self.root) as workspace:
            run = workspace.ledger.get(RunRecord, self.run)
            records = PhaseRecord.find(workspace.ledger, run=self.run)
            unstashed = stashes.edits_among(net, records, workspace)
        fixes = {_versions(delta) for delta in (run.accepted + run.provisional if run else ()) if delta.new}
        edits = others_edits.during(self.checkpoints[first:last])
        edits = [edit for edit in edits if _versions(edit) not in fixes]
        # The agent may have put a file back as it began, after someone else or a pull had changed it.
        written = {delta.key for record in records for delta in record.left}
        as_it_began = {edit.key: edit._replace(after=edit.before) for edit in reversed(edits) if edit.key in written}
        separated = others_edits.without([*as_it_began.values(), *net], unstashed + edits, self.store)
        return compose(separated.deltas), separated.tangled.union(*(record.tangled for record in records))

    def _would_show_a_secret(self, delta: Delta) -> bool:
        from sssf.core.store.tree.git.patch import patch_of

        if self.secrets.has_file_in(delta):
            return True
        sides = [entry for entry in (delta.old, delta.new) if entry and entry.has_bytes]
        if not any(self._holds_a_secret(entry.oid) for entry in sides):
            return False
        patch = decode(patch_of([delta], self.store))
        return "\nGIT binary patch\n" in patch or self.secrets.are_in(patch)

    def _holds_a_secret(self, oid: str) -> bool:
        """It is read a piece at a time, since it may be large. The pieces overlap by more than a secret's length."""
        found = False
        end = b""

        def search(piece: bytes) -> None:
            nonlocal found, end
            found = found or self.secrets.are_in(decode(end + piece))
            end = (end + piece)[-_OVERLAP:]

        if self.secrets.fingerprints:
            self.store.copy_to(oid, search)
        return found

    def _net_change(self, first: str, last: str) -> list[Delta]:
        if self.checkpoints or first or last:
            return between(self.checkpoints, self.number(first or "1"), self.number(last or str(len(self.checkpoints))))
        # A run from before there were checkpoints still has what each of its phases left.
        with Workspace(self.root) as workspace:
            if not (records := PhaseRecord.find(workspace.ledger, run=self.run)):
                self.require()
        left = compose(delta for record in records for delta in record.left if delta.kind is Kind.FILE)
        self._secret.update(delta.path for delta in left if records[0].boundary.looks_secret(delta.path))
        return left

    def go_to(self, number: int, paths: Sequence[str], confirm: "Confirm", keep_others: bool = True) -> "Plan":
        """With no `paths`, the whole tree. It is a restore like any other: saved first, and undoable."""
        from sssf.core.api.repair import repairing
        from sssf.core.engine.recovery import rewinding

        with repairing(self.root, "a restore", confirm) as repairer:
            return rewinding.go_to(repairer, self.checkpoints, number, paths, keep_others)

    def without_call(self, number: int, confirm: "Confirm") -> "Plan":
        """Take back what one tool call wrote, and keep all that came later. It is a restore like any other."""
        from sssf.core.api.repair import repairing
        from sssf.core.engine.recovery import rewinding

        if not (writes := self._of_call(number)):
            raise UsageError(f"checkpoint {number} is no call that wrote a file. See `sssf log {self.run}`.")
        if shared := sorted({write.delta.path for write in writes if write.is_shared}):
            raise RefusedError(
                f"nothing was changed, since someone else's edit to {name_or_count(shared)} cannot be separated from "
                f"this call's. To take back both, name the file: `sssf restore {self.run} FILE --to {number}`."
            )
        with repairing(self.root, "a restore", confirm) as repairer:
            return rewinding.take_back_call(repairer, self.checkpoints[number - 1], [write.delta for write in writes])

    def take_back_call(self, number: int) -> Rewound:
        return Rewound.of(self.without_call(number, lambda plan: None))

    def take_back(self, number: int, paths: Sequence[str]) -> Rewound:
        """Go to a checkpoint without asking for confirmation, as a key on the screen does."""
        return Rewound.of(self.go_to(number, paths, lambda plan: None))

    def undo(self, rewound: Rewound) -> Rewound:
        from sssf.core.api import repair

        return Rewound.of(repair.undo(self.root, lambda plan: None, rewound.action))


def _versions(delta: Delta) -> tuple[str, ...]:
    return delta.path, *(entry.oid if entry else "" for entry in (delta.old, delta.new))
