"""Checks of an envelope against the tree. A gate yields each item that it looked at, with any complaint."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change
from sssf.core.base.protocol.events import GateResult
from sssf.core.config.steps import COMMAND_MARK
from sssf.core.workflow.calls import Fields
from sssf.core.workflow.envelopes import ReviewOutput

Items = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Evidence:
    """`earlier` are paths that the run changed before this phase. `test` runs a check and returns its complaint."""

    envelope: Fields
    is_review: bool
    root: Path
    # Where the agent saw `root`, which differs for a copy.
    seen_root: Path
    handoff: Path
    changes: list[Change]
    earlier: set[str]
    is_unlisted: Callable[[str], bool]
    test: Callable[[str], str]

    def place(self, name: str) -> Path:
        named = self.seen_root / name
        return self.root / named.relative_to(self.seen_root) if named.is_relative_to(self.seen_root) else named

    def artifacts(self) -> Iterator[tuple[str, Path]]:
        for name in self.envelope["artifacts"]:
            places = (self.place(name), self.seen_root / name, self.handoff / name, self.handoff.parent / name)
            yield name, next((place for place in places if os.path.exists(place)), places[0])


def _artifacts_exist(evidence: Evidence) -> Items:
    for name, place in evidence.artifacts():
        yield name, "" if os.path.exists(place) else "does not exist"


def _files_non_empty(evidence: Evidence) -> Items:
    for name, place in evidence.artifacts():
        if os.path.isfile(place):
            yield name, "" if place.stat().st_size else "is empty"


def _json_parses(evidence: Evidence) -> Items:
    for name, place in evidence.artifacts():
        if name.lower().endswith(".json") and os.path.isfile(place):
            try:
                json.loads(place.read_bytes())
                yield name, ""
            except (ValueError, RecursionError) as error:
                yield name, f"is not valid JSON: {error}"


def _diff_matches_claims(evidence: Evidence) -> Items:
    """A breach is dealt with as a breach, and the operator's decisions are not the agent's fault."""
    claimed = list(map(str, evidence.envelope.get("changed_files") or ()))
    claims = {os.path.relpath(evidence.place(name), evidence.root) for name in claimed if "\0" not in name}
    touched = {change.path for change in evidence.changes} | evidence.earlier
    for claim in sorted(claims):
        true = claim in touched or evidence.is_unlisted(claim) or any(p.startswith(f"{claim}/") for p in touched)
        yield claim, "" if true else "is in changed_files, but did not change"
    for change in evidence.changes:
        covered = change.path in claims or any(change.path.startswith(f"{claim}/") for claim in claims)
        if change.stands and not change.breach and change.file and not change.file.is_folder and not covered:
            yield change.path, f"was {change.kind}, but is not in changed_files"


def _verdict_consistent(evidence: Evidence) -> Items:
    if not evidence.is_review:
        yield "approved", "is missing; this gate goes with `output: review`"
        return
    review = ReviewOutput.model_validate(evidence.envelope)
    if review.approved and review.objections:
        yield "approved", f"is true, but these are blocking or unmet: {'; '.join(review.objections)}"
    elif not review.approved and not review.objections:
        yield "approved", "is false, but nothing is blocking or unmet"
    else:
        yield "approved", ""


_GATES = {
    "artifacts_exist": _artifacts_exist,
    "files_non_empty": _files_non_empty,
    "json_parses": _json_parses,
    "diff_matches_claims": _diff_matches_claims,
    "verdict_consistent": _verdict_consistent,
}


def check_of(gate: str) -> str | None:
    """The check that a `tests_pass` gate runs."""
    if not gate.startswith("tests_pass"):
        return None
    command = gate.removeprefix("tests_pass").removeprefix("(").removesuffix(")")
    return COMMAND_MARK + command if command else "test"


def evaluate(gate: str, evidence: Evidence) -> GateResult:
    if check := check_of(gate):
        items = [(check.removeprefix(COMMAND_MARK), evidence.test(check))]
    else:
        items = list(_GATES[gate](evidence))
    violations = tuple(f"{item} {complaint}" for item, complaint in items if complaint)
    return GateResult(gate, violations, tuple(item for item, complaint in items if not complaint))
