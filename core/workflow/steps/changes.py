"""The `changes` phase: a diff for the next agent to read."""

from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.phase import Phase
from sssf.core.guard.change import Change
from sssf.core.guard.content import describe, file_header
from sssf.core.policy.boundary import Rule, Verdict
from sssf.core.protocol.events import DecisionDue
from sssf.core.text import count, decode, encode
from sssf.core.tree.entry import Delta, Entry, Kind, compose
from sssf.core.tree.git import command as git


def _since(phase: Phase, base: str) -> list[Delta]:
    """The snapshot against where this branch left `base`, untracked files included."""
    root, snapshot = phase.run.config.root, phase.guard.snapshot
    fork = git.attempt("merge-base", "--end-of-options", base, "HEAD", cwd=root)
    if fork.returncode:
        raise PhaseFailed(f"{base} is not a commit that this branch shares history with. Name one with --base.")
    options = ("--raw", "--no-renames", "--no-abbrev", "--ignore-submodules", "-z")
    fields = decode(git.git("diff-index", *options, git.line(fork.stdout), cwd=root)).split("\0")
    before = {path: record[1:].split() for record, path in zip(fields[::2], fields[1::2], strict=False)}
    untracked = decode(git.git("ls-files", "--others", "--exclude-standard", "-z", cwd=root)).split("\0")[:-1]
    deltas = []
    for path in (*before, *untracked):
        mode, _, oid, *_ = before.get(path, ["0", "", ""])
        old, new = Entry(int(mode, 8), oid) if int(mode, 8) else None, snapshot.manifest.entry(path)
        if (old and old.oid) != (new and new.oid) and not phase.guard.boundary.is_runtime(path):
            deltas.append(Delta(Kind.FILE, path, old._replace(mode=new.mode, size=1) if old and new else old, new))
    return deltas


def changes_phase(phase: Phase) -> None:
    """What this run has changed; or, for a run that has changed nothing or was given a base, the branch's work."""
    run, record = phase.run, phase.run.record
    base = record.base or ("" if record.accepted else "main")
    deltas = [delta for delta in (_since(phase, base) if base else compose(record.accepted)) if not delta.is_folder]
    if not deltas:
        raise PhaseFailed(f"nothing has changed since {base or 'the run began'}, so there is nothing to document")
    target, added, removed = run.handoff / "changes.diff", 0, 0
    with target.open("wb") as file:
        for delta in sorted(deltas, key=lambda delta: delta.path):
            change = Change(delta.path, (delta,), Verdict(Rule.WRITES, False, ""), str(run.config.root / delta.path))
            if phase.guard.boundary.is_secret(delta.path, phase.guard.scope.facts(delta.path)):
                continue
            content = describe(change, run.workspace.store)
            file.write(file_header(delta.path, change.kind))
            file.write(content.diff.patch() if content.diff else encode(" ".join(content.words) + "\n"))
            if content.diff:
                added, removed = added + content.diff.added, removed + content.diff.removed
    summary = f"{count(len(deltas), 'file')} changed, +{added} -{removed}"
    place = str(target.relative_to(run.config.root) if target.is_relative_to(run.config.root) else target)
    counts = {"insertions": added, "deletions": removed, "stat": summary, "diff_path": place, "artifacts": [place]}
    files = {"base": base or run.id, "changed_files": sorted(delta.path for delta in deltas)}
    record.envelope = {"status": "success", "summary": summary, **files, **counts}
    phase.describe(summary=summary)
    phase.conclude(DecisionDue())
