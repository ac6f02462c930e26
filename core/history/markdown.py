"""A run's story as a page of Markdown. Text from agents and users is only ever put where Markdown leaves it alone."""

import re
import shlex
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sssf.core.base.model.origin import program_beside
from sssf.core.base.text import count, visible, visible_block

Row = dict[str, Any]
_WIDTH = 100
_MOST_LISTED = 100
_MOST_ORIGINS = 20
_LONGEST_TEXT = 3000
# With the rest, this fits in a comment on GitHub, which takes 65,536 characters.
_LONGEST_PATCH = 40_000
_STATUSES = {"success": "succeeded", "fail": "failed", "interrupted": "was interrupted", "running": "is running"}
_FATES = {
    "restored": "rolled back",
    "removed": "removed",
    "waived": "waived",
    "rejected": "rejected",
    "kept": "**left in place**",
    "open": "**not yet decided**",
    "not_restored": "**could not be rolled back**",
}
_DECISIONS = {
    "approve": "approved",
    "fail": "failed",
    "send_back": "sent back",
    "waive": "waived",
    "revert": "reverted",
    "commit": "committed",
}


class NetFile(NamedTuple):
    """`remark` is ours, such as why there are no counts."""

    path: str
    added: int | None = None
    removed: int | None = None
    remark: str = ""


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


class RunPage:
    """`story` is what `sssf show --json` prints."""

    def __init__(self, story: Row, files: Sequence[NetFile], patch: str, redact: Callable[[str], str]) -> None:
        self._story = story
        self._phases: list[Row] = [phase for phase in story["phases"] if phase["kind"] != "engineer"]
        self._files = files
        self._patch = patch
        self._redact = redact

    def _code(self, value: object) -> str:
        text = visible(self._redact(str(value)))[:_LONGEST_TEXT].strip() or "-"
        ticks = "`" * (_longest_ticks(text) + 1)
        return f"{ticks} {text} {ticks}" if len(ticks) > 1 else f"`{text}`"

    def _block(self, value: object) -> str:
        """Wrapped, since a fenced block is not."""
        text = visible_block(self._redact(str(value))).strip()
        if len(text) > _LONGEST_TEXT:
            text = text[:_LONGEST_TEXT] + "…"
        lines = (
            textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False) for line in text.split("\n")
        )
        return _fenced("\n".join(lines), "text")

    def text(self) -> str:
        sections = {
            "Request": [self._block(self._story["request"] or "")],
            "Proposal": self._proposal(),
            "Lost": self._losses(),
            "Ignored files that were deleted": self._with_notes(self._deleted_and_ignored()),
            "Weakened tests": self._weakenings(),
            "Breaches": self._breaches(),
            "Net change": self._net_change(),
            "Git": self._with_notes(self._git_operations()),
            "What wrote it": self._origins(),
            "Checks": self._checks(),
            "Phases": [part for phase in self._phases for part in self._phase(phase)],
        }
        parts = [*self._heading()]
        for title, content in sections.items():
            if content:
                parts += [f"### {title}", *content]
        return "\n\n".join(parts) + "\n"

    def _changes(self, mark: str) -> list[tuple[Row, Row]]:
        return [(phase, change) for phase in self._phases for change in phase["changes"] if change.get(mark)]

    def _heading(self) -> Iterator[str]:
        story = self._story
        yield f"## Run {self._code(story['run_id'])} {_STATUSES.get(story['status'], 'ended')}"
        if story["title"] not in (story["request"] or ""):
            yield f"**{self._code(story['title'])}**"
        weakened = {change["path"] for _, change in self._changes("weakened")}
        facts = [
            f"{count(len(self._files), 'file')} changed" if self._files else "no change on record",
            self._check_count(),
            *([f"**tests weakened in {count(len(weakened), 'file')}**"] if weakened else []),
            count(len(self._changes("breach")), "breach"),
            self._loss_count(),
            _cost(story["cost"], story["tokens"]) or "no cost reported",
            *map(self._code, story["models"]),
        ]
        yield " · ".join([self._code(story["workflow"]), *facts])

    def _check_count(self) -> str:
        checks = {check["name"]: check["passed"] for phase in self._phases for check in phase["checks"]}
        if not checks:
            return "no check on record"
        words = f"{sum(checks.values())} of {count(len(checks), 'check')} passed"
        green = [standing for standing in self._story["checks"] if standing["passed"]]
        if stale := [standing for standing in green if standing["changed"]]:
            return f"{words}, **but since changed: {self._changed_since(stale[0])}**"
        return f"{words} on these files" if green and not self._story.get("proposal") else words

    def _changed_since(self, standing: Row) -> str:
        more = standing["changed_count"] - 3
        return ", ".join(map(self._code, standing["changed"][:3])) + (f" and {more:,} more" if more > 0 else "")

    def _proposal(self) -> list[str]:
        if not (proposal := self._story.get("proposal")):
            return []
        if proposal["status"] != "rehearsed":
            state = "has not passed a rehearsal, so it cannot land"
        else:
            state = "waits, untested, for" if not proposal["results"] else "is rehearsed, and waits for"
            state += " " + self._code(f"sssf proposal commit {proposal['id']} --hash {proposal['hash'][:12]}")
        commands = [f"command: {self._code(shlex.join(command))}" for command in proposal["commands"]]
        return [f"{self._code(proposal['id'])} {state}. The net change below includes it.", *_listed(commands)]

    def _loss_count(self) -> str:
        if lost := self._story["lost"]:
            return f"**{lost:,} LOST**"
        if pushes := self._forced_pushes():
            return f"**{count(len(pushes), 'forced push')}**"
        if self._changes("discarded_work"):
            return "nothing still lost"
        if deleted := self._deleted_and_ignored():
            return f"{count(len(deleted), 'ignored path')} deleted"
        return "no loss on record"

    def _forced_pushes(self) -> list[tuple[Row, Row]]:
        """Any other push is recorded only if it is a breach."""
        return [(p, c) for p, c in self._changes("path") if ".git/refs/remotes/" in c["path"] and not c["breach"]]

    def _git_operations(self) -> list[tuple[Row, Row]]:
        return [(p, c) for p, c in self._changes("note") if c["reason"] == "may_commit" and c["outcome"] == "kept"]

    def _deleted_and_ignored(self) -> list[tuple[Row, Row]]:
        deleted = ((phase, change) for phase, change in self._changes("note") if change["change"] == "deleted")
        return [
            (p, c) for p, c in deleted if c["rule"] == "ignored" and c["outcome"] == "kept" and not c["discarded_work"]
        ]

    def _losses(self) -> list[str]:
        lines = []
        for phase, change in self._changes("discarded_work"):
            fate = "**LOST**" if change["lost"] else "meant" if change["outcome"] == "waived" else "brought back"
            lines.append(f"{self._code(change['path'])} in {self._code(phase['name'])}: {fate}")
        return _listed(lines) + self._with_notes(self._forced_pushes())

    def _with_notes(self, changes: list[tuple[Row, Row]]) -> list[str]:
        return _listed(
            [f"{self._code(c['path'])} in {self._code(p['name'])}: {self._code(c['note'])}" for p, c in changes]
        )

    def _weakenings(self) -> list[str]:
        return self._with_notes([(phase, c | {"note": c["weakened"]}) for phase, c in self._changes("weakened")])

    def _breaches(self) -> list[str]:
        lines = []
        for phase, change in self._changes("breach"):
            fate = _FATES.get(change["outcome"]) or self._code(change["outcome"])
            rule = f" ({self._code(change['reason'])})" if change["reason"] else ""
            program = program_beside(change["tool_call"], change["command"])
            program = program and f", written by {self._code(program)}"
            lines.append(f"{self._code(change['path'])} by {self._code(phase['agent'])}{rule}: {fate}{program}")
        return _listed(lines)

    def _net_change(self) -> list[str]:
        if not self._files:
            return ["No changed file is on record."]
        lines = []
        for file in self._files:
            counts = "" if file.added is None else f"+{file.added:,} −{file.removed:,}"
            lines.append(" ".join(filter(None, [self._code(file.path), counts, file.remark and f"({file.remark})"])))
        parts = _listed(lines)
        if patch := visible_block(self._redact(self._patch)):
            shown = patch if len(patch) <= _LONGEST_PATCH else patch[: patch.rfind("\n", 0, _LONGEST_PATCH)]
            title = "The diff" if shown == patch else "The start of the diff"
            parts += [f"<details><summary>{title}</summary>", _fenced(shown.rstrip("\n"), "diff"), "</details>"]
        return parts

    def _origins(self) -> list[str]:
        paths: dict[tuple[str, ...], list[str]] = {}
        for _, change in self._changes("path"):
            for write in change["writes"] or [change]:
                texts = {"call": write["tool_call"], "program": program_beside(write["tool_call"], write["command"])}
                about = tuple(f"{name} {self._code(text)}" for name, text in texts.items() if text)
                if about and change["author"] != "other" and not change["breach"] and change["rule"] != "ignored":
                    paths.setdefault(about, []).append(change["path"])
        lines = []
        for about, written in paths.items():
            more = f" and {len(written) - 3:,} more" if len(written) > 3 else ""
            lines.append(f"{', '.join(map(self._code, written[:3]))}{more}: {', '.join(about)}")
        return _listed(lines, _MOST_ORIGINS)

    def _checks(self) -> list[str]:
        lines = []
        for phase in self._phases:
            for check in phase["checks"]:
                line = f"{self._code(check['name'])} in {self._code(phase['name'])}: "
                line += "passed" if check["passed"] else "**failed**"
                lines.append(f"{line}, {self._code(check['detail'])}" if check["detail"] else line)
        for standing in self._story["checks"]:
            if standing["changed"]:
                lines.append(f"changed since {self._code(standing['name'])} last ran: {self._changed_since(standing)}")
        return _listed(lines)

    def _phase(self, phase: Row) -> Iterator[str]:
        who = "" if phase["agent"] in (None, "", phase["name"]) else f" by {self._code(phase['agent'])}"
        cost = f", {spent}" if (spent := _cost(phase["cost"])) else ""
        yield f"#### {self._code(phase['name'])}{who} {_STATUSES.get(phase['status'], 'ended')}{cost}"
        yield from _listed([f"prompt: {self._code(prompt)}" for prompt in phase["prompts"]])
        if phase["summary"]:
            yield self._block(phase["summary"])
        if review := phase["review"]:
            yield f"The reviewer **{'approved' if review['approved'] else 'did not approve'}**."
            lines = [f"blocking: {self._code(text)}" for text in review["blocking"]]
            for finding in review["findings"]:
                lines.append(f"{'met' if finding['met'] else '**not met**'}: {self._code(finding['requirement'])}")
            yield from _listed(lines)
        if phase["error"]:
            yield self._block(phase["error"])
        lines = [f"comment on {self._code(c.get('path'))}: {self._code(c.get('text'))}" for c in phase["comments"]]
        for decision in phase["decisions"]:
            words = [_DECISIONS.get(decision["action"]) or self._code(decision["action"])]
            words += [self._code(decision["path"])] if decision["path"] else []
            lines.append(" ".join([*words, "by", self._code(decision["actor"])]))
        if commit := phase["commit"]:
            subject = commit["message"].partition("\n")[0]
            lines.append(f"committed {self._code(commit['sha'][:10])} {self._code(subject)}")
        yield from _listed(lines)


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _listed(lines: list[str], most: int = _MOST_LISTED) -> list[str]:
    if len(lines) > most:
        lines = [*lines[:most], f"and {len(lines) - most:,} more"]
    return ["\n".join(f"- {line}" for line in lines)] if lines else []


def _cost(dollars: object, tokens: object = 0) -> str:
    parts = []
    if isinstance(dollars, int | float) and dollars:
        parts.append(f"${dollars:.2f}" if dollars >= 0.1 else f"${dollars:.4f}")
    if isinstance(tokens, int) and tokens:
        parts.append(count(tokens, "token"))
    return ", ".join(parts)
