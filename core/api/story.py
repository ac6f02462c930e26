"""One run, as plain data: what was asked, what each phase did and said, and what was decided."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sssf.core.api.history import History, Past, PathRow, Row, root_of
from sssf.core.base.errors import StoreError
from sssf.core.base.model.change import Author, Outcome
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol.report import VERSION, change_json, path_fields
from sssf.core.guard.content import file_header
from sssf.core.store.state import places

__all__ = ["of_phase", "path_fields", "story_of"]

_CHECK_PREFIXES = ("quality:", "rehearse: ")


def story_of(past: Past, history: History, run: str, patch: bool = False, output: bool = False) -> Row:
    """With `output`, a phase has the end of its stream twice: `output` as it came, and `readable_output`."""
    envelopes = history.envelopes(run)
    phases = history.phases(run)
    root = root_of(past.root, run) if past.root else None
    prompts = _prompts(root, run) if root and not envelopes else {}
    for phase in phases:
        key = phase["phase_id"]
        phase["changes"] = [_change(row) for row in history.changes(key, diffs=patch)]
        phase |= of_phase(history, run, key, envelopes.get(key, []))
        phase["prompts"] = prompts.get(key, [])
        if output:
            phase |= _output(history, root, run, key)
    story = {
        "version": VERSION,
        **past.runs(history, 1, run)[0],
        "checks": history.check_standings(run),
        "phases": phases,
    }
    # The trace was written without them, but output and prompts are kept elsewhere.
    return _without_secrets(story, root, run) if root and (output or prompts) else story


def _without_secrets(story: Row, root: Path, run: str) -> Row:
    from sssf.core.engine.secret_files import known_to
    from sssf.core.engine.workspace import Workspace

    with Workspace(root) as workspace:
        return dict(known_to(workspace.ledger, run).hide_within(story))


def _change(row: PathRow) -> Row:
    change = change_json(row.path, row.change, row.breach, row.rule, row.discarded_work, row.outcome)
    change |= {"added": row.added, "removed": row.removed, "note": row.note, "tool_call": row.tool_call}
    change |= {"author": Author.OTHER if row.outcome == Outcome.MINE else row.author, "command": row.command or None}
    change |= {"lost": row.is_lost and not row.in_copy, "reason": row.reason}
    change |= {"prompt": row.prompt or None, "writes": [vars(write) for write in row.writes]}
    change |= {"weakened": row.weakened or None}
    if row.diff:
        change["patch"] = (file_header(row.path, row.change) + row.diff).decode(errors="backslashreplace")
    return change


def of_phase(history: History, run: str, phase: str, envelopes: list[Row]) -> Row:
    """All but its changes and output. `envelopes` are its agent's valid answers, of which the last counts."""
    envelope = envelopes[-1] if envelopes else {}
    told: Row = {"summary": str(envelope.get("summary") or ""), "review": _review(envelope), "commit": None}
    warnings: list[str] = []
    comments: list[Row] = []
    checks: dict[str, Row] = {}
    for kind, name, payload in history.events(run, phase, "log", "tool_call", "gate_pass", "gate_fail"):
        if kind in ("gate_pass", "gate_fail"):
            detail = "; ".join(map(str, _list(payload.get("violations"))))
            checks[f"gate {name}"] = {"name": name, "passed": kind == "gate_pass", "detail": detail}
        elif kind == "tool_call":
            if str(name).startswith(_CHECK_PREFIXES):
                checks[name] = _check(name, payload)
        elif payload.get("level") == "warning":
            warnings.append(str(payload.get("message", "")))
        elif name == "comments":
            comments += (comment for comment in _list(payload.get("comments")) if isinstance(comment, dict))
        elif name == "commit":
            told["commit"] = {"sha": str(payload.get("sha") or ""), "message": str(payload.get("message") or "")}
    told |= {"warnings": warnings, "comments": comments, "checks": list(checks.values())}
    return told | {"decisions": history.decisions(phase)}


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _review(envelope: Row) -> Row | None:
    if "approved" not in envelope:
        return None
    findings = (finding for finding in _list(envelope.get("findings")) if isinstance(finding, dict))
    return {
        "approved": bool(envelope["approved"]),
        "blocking": list(map(str, _list(envelope.get("blocking")))),
        "findings": [
            {"requirement": str(f.get("requirement", "")), "met": bool(f.get("met")), "evidence": f.get("evidence", "")}
            for f in findings
        ],
    }


def _check(name: str, payload: Row) -> Row:
    if name.startswith("rehearse: "):
        return {"name": name, "passed": payload.get("exit_status") == 0, "detail": ""}
    detail = str(payload.get("command") or "")
    if payload.get("expect_failure"):
        name += " (meant to fail)"
    return {"name": name.removeprefix("quality:"), "passed": bool(payload.get("passed")), "detail": detail}


def _prompts(root: Path, run: str) -> dict[str, list[str]]:
    """What was typed to an interactive agent in each phase. Its checkpoints have that, while they are kept."""
    from sssf.core.engine.workspace import Workspace
    from sssf.core.store.state.checkpoints import Moment, checkpoints_of

    prompts: dict[str, list[str]] = {}
    with suppress(StoreError), Workspace(root) as workspace:
        for checkpoint in checkpoints_of(workspace.ledger, run):
            if checkpoint.moment is Moment.PROMPT and checkpoint.label:
                prompts.setdefault(checkpoint.phase_id, []).append(checkpoint.label)
    return prompts


def _output(history: History, root: Path | None, run: str, phase: str) -> Row:
    """An interactive agent has no stream, and an old run's is gone. The trace still has their tool calls."""
    from sssf.core.api.output import calls_in_trace, readable

    log = places.state_folder(root) / "output" / f"{phase}.log" if root else None
    if not (root and log and log.exists()):
        calls = calls_in_trace((name, payload) for _, name, payload in history.events(run, phase, "tool_call"))
        return {"readable_output": calls} if calls else {}
    data = log.read_bytes()
    starts = history.events(run, phase, "agent_start")
    coding_agent = str(starts[-1][2].get("coding_agent")) if starts else ""
    return {
        "output": data.decode(errors="backslashreplace"),
        "readable_output": readable(data, coding_agent, root, _secret_names(root, phase)),
    }


def _secret_names(root: Path, phase: str) -> Callable[[str], bool]:
    from sssf.core.engine.workspace import Workspace
    from sssf.core.store.state.documents import PhaseRecord

    with suppress(StoreError), Workspace(root) as workspace:
        if record := workspace.ledger.get(PhaseRecord, phase):
            return record.boundary.looks_secret
    return Boundary("").looks_secret
