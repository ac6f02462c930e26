"""The `changes` phase: a diff for the next agent to read."""

from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Entry, Kind, compose
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.protocol.events import DecisionDue
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import count, decode, encode, visible
from sssf.core.config.steps import ChangesStep
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.phase import Phase
from sssf.core.guard.content import describe, file_header
from sssf.core.workflow.calls import Fields
from sssf.core.workflow.steps.context import StepContext


def _committed_entry(record: str) -> Entry | None:
    """The old side of a line of git's raw diff."""
    old_mode, _, old_oid, *_ = record.removeprefix(":").split()
    mode = int(old_mode, 8)
    return Entry(mode, old_oid) if mode else None


def _since(phase: Phase, base: str) -> list[Delta]:
    """The snapshot against where this branch left `base`, untracked files included."""
    root = phase.run.config.root
    snapshot = phase.guard.snapshot
    fork = git.attempt("merge-base", "--end-of-options", base, "HEAD", cwd=root)
    if fork.returncode:
        raise PhaseFailed(f"{base} is not a commit that this branch shares history with. Name one with --base.")
    options = ("--raw", "--no-renames", "--no-abbrev", "--ignore-submodules", "-z")
    fields = decode(git.git("diff-index", *options, git.line(fork.stdout), cwd=root)).split("\0")
    before = {path: record for record, path in zip(fields[::2], fields[1::2], strict=False)}
    untracked = decode(git.git("ls-files", "--others", "--exclude-standard", "-z", cwd=root)).split("\0")[:-1]
    deltas = []
    for path in (*before, *untracked):
        old = _committed_entry(before[path]) if path in before else None
        new = snapshot.manifest.entry(path)
        if (old and old.oid) == (new and new.oid) or phase.guard.boundary.is_runtime(path):
            continue
        if old and new:
            old = old._replace(mode=new.mode, size=1)
        deltas.append(Delta(Kind.FILE, path, old, new))
    return deltas


def collect_changes(context: StepContext, step: ChangesStep) -> Fields:
    context.take_later_edits()
    envelope = context.phase(context.code_spec(step, "git"), lambda phase: _write_diff(phase, step.since)).result
    context.run.record.envelope = envelope
    return {"envelope": envelope}


def _write_diff(phase: Phase, since: str) -> Fields:
    """What this run has changed; or, for a run that has changed nothing or was given a base, the branch's work."""
    run = phase.run
    root = run.config.root
    record = run.record
    base = "" if since else record.base or ("" if record.accepted else "main")
    found = _since(phase, base) if base else compose(record.accepted[record.marks[since] if since else 0 :])
    deltas = sorted((delta for delta in found if not delta.is_folder), key=lambda delta: delta.path)
    if not deltas and not since:
        raise PhaseFailed(f"nothing has changed since {base or 'the run began'}, so there is nothing to document")
    patch = bytearray()
    added = removed = 0
    for delta in deltas:
        is_secret = phase.guard.boundary.is_secret(delta.path, phase.guard.scope.facts(delta.path))
        if is_secret or run.secrets.has_file_in(delta):
            patch += encode(f"{visible(delta.path)} is left out: it may hold secrets.\n")
            continue
        change = Change(delta.path, (delta,), Verdict(Rule.WRITES, False, ""), str(root / delta.path))
        content = describe(change, run.workspace.store)
        patch += file_header(delta.path, change.kind)
        if content.diff:
            patch += content.diff.patch()
            added += content.diff.added
            removed += content.diff.removed
        else:
            patch += encode(" ".join(content.words) + "\n")
    target = run.handoff / "changes.diff"
    run.write_data(target, bytes(patch))
    summary = f"{count(len(deltas), 'file')} changed, +{added} -{removed}"
    place = str(target.relative_to(root) if target.is_relative_to(root) else target)
    phase.describe(summary=summary)
    phase.conclude(DecisionDue())
    return {
        "status": "success",
        "summary": summary,
        "base": since or base or run.id,
        "changed_files": [delta.path for delta in deltas],
        "insertions": added,
        "deletions": removed,
        "stat": summary,
        "diff_path": place,
        "artifacts": [place],
    }
