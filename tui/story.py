"""A past run in words, for `sssf show` and the history screen."""

from collections.abc import Iterator

from sssf.core.api.history import Row, workflow_name
from sssf.core.base.text import count, visible
from sssf.tui import console
from sssf.tui.wording import (
    AUTHORS,
    LETTERS,
    check_standing,
    dollars,
    duration,
    local_time,
    one_line,
    origin_lines,
    seconds_between,
)

# Each line with its ink: text, muted, good, warning or breach.
Words = Iterator[tuple[str, str]]
_COLOURS = {"good": "green", "warning": "yellow", "breach": "red"}
_MOST_CHANGES = 200
_MOST_NAMED = 5
_DONE = {
    "approve": "Approved",
    "fail": "Failed",
    "send_back": "Sent back",
    "revert": "Reverted",
    "waive": "Waived",
    "commit": "Committed",
    "pause": "Paused",
    "resume": "Resumed",
    "restore": "Restored",
    "undo": "Undid the last action on",
    "mine": "Claimed as their own",
    "recover": "Recovered",
    "recover_keep": "Recovered, with the tree kept",
}


def _lines(text: object, ink: str, indent: str = "") -> Words:
    return ((f"{indent}{line}", ink) for line in str(text or "").split("\n") if line.strip())


def said_in(phase: Row) -> Words:
    """The agent's summary, the reviewer's verdict, the checks and the commit."""
    yield from _lines(phase["summary"], "text")
    if review := phase["review"]:
        yield ("Verdict: approved", "good") if review["approved"] else ("Verdict: not approved", "warning")
        for text in review["blocking"]:
            yield f"  blocking: {text}", "warning"
        for finding in review["findings"]:
            line = f"  {'met' if finding['met'] else 'not met'}: {finding['requirement']}"
            if finding["evidence"]:
                line += f" ({finding['evidence']})"
            yield line, "muted" if finding["met"] else "warning"
    for check in phase["checks"]:
        line = f"Check {check['name']} {'passed' if check['passed'] else 'failed'}"
        yield f"{line}: {check['detail']}" if check["detail"] else line, "good" if check["passed"] else "warning"
    if commit := phase["commit"]:
        subject = commit["message"].partition("\n")[0]
        yield f"Committed {commit['sha'][:10]} {subject}", "text"


def decided_in(phase: Row) -> Words:
    """People's comments and decisions, and then what went wrong."""
    for comment in phase["comments"]:
        place = f"{comment.get('path')}:{comment['line']}" if comment.get("line") else comment.get("path")
        yield from _lines(f"Comment on {place}: {comment.get('text')}", "text")
    together: dict[tuple[str, str, str], list[str]] = {}
    for decision in phase["decisions"]:
        paths = together.setdefault((decision["at"], decision["action"], decision["actor"]), [])
        if decision["path"]:
            paths.append(decision["path"])
    for (_, action, actor), paths in together.items():
        named = _named(paths)
        verb = _DONE.get(action, action.replace("_", " ").capitalize())
        yield f"{verb} {named}, by {actor}" if named else f"{verb} by {actor}", "text"
    for warning in phase["warnings"]:
        # The rows say what is lost now, and this may have been mended since.
        if not warning.startswith(("LOST", "REVERTED-BY-AGENT")):
            yield from _lines(warning, "warning")
    yield from _lines(phase["error"] or "", "warning")


def _fate(change: Row) -> str:
    words = ["LOST" if change["lost"] else change["outcome"]]
    if change["breach"]:
        words.append("BREACH")
    if change["rule"] == "packages" and not change["added"] and not change["removed"]:
        words.append(f"({change['reason']})")
    elif change["note"] and (change["lost"] or (change["rule"] == "home" and not change["discarded_work"])):
        words.append(f"({change['note']})")
    elif change["discarded_work"] and not change["lost"]:
        words.append("(the loss was meant)" if change["outcome"] == "waived" else "(was LOST, and is back)")
    if change["weakened"]:
        words.append("(weakened tests)")
    if change["author"] != "agent":
        words.append(f"({AUTHORS[change['author']]})")
    return " ".join(words)


def _counts(change: Row) -> str:
    sides = (("+", change["added"]), ("-", change["removed"]))
    return " ".join(f"{sign}{number:,}" for sign, number in sides if number)


def _origins(changes: list[Row]) -> Words:
    """Each prompt, with the tool calls and programs that answered it, and the paths that those changed."""
    by_prompt: dict[str, dict[tuple[str, ...], list[str]]] = {}
    for change in changes:
        for write in change["writes"] or [change]:
            if change["author"] != "other" and (lines := tuple(origin_lines({**write, "prompt": ""}))):
                by_prompt.setdefault(write["prompt"] or "", {}).setdefault(lines, []).append(change["path"])
    for prompt, by_program in by_prompt.items():
        yield f"What wrote them, for the prompt: {one_line(prompt)}" if prompt else "What wrote them:", "text"
        for lines, paths in by_program.items():
            yield f"  {_named(paths)}", "text"
            yield from ((f"    {line}", "muted") for line in lines)


def _named(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more


def _say(words: Words) -> None:
    for line, ink in words:
        console.say(f"  {visible(line)}", colour=_COLOURS.get(ink))


def tell(story: Row, output: str) -> None:
    """`output` is the field of each phase to add, if any."""
    run = story["run_id"]
    took = duration(seconds_between(story["started_at"], story["ended_at"])) if story["ended_at"] else ""
    about = (workflow_name(story["workflow"]), local_time(story["started_at"]), took, dollars(story["cost"]))
    console.say_table([(run, story["status"], *filter(None, (*about, ", ".join(story["models"]))))])
    if story["title"] not in (request := str(story["request"] or "")):
        console.say(visible(story["title"]))
    console.say(request)
    if story["lost"]:
        advice = f"`sssf restore {run} --lost` brings back what was held."
        console.say(visible(f"LOST: {count(story['lost'], 'path')}. {advice}"), colour="red")
    for line, ink in map(check_standing, story["checks"]):
        console.say(visible(line), colour=_COLOURS.get(ink))
    for phase in story["phases"]:
        if phase["kind"] != "engineer":
            _tell_phase(phase, output)


def _tell_phase(phase: Row, output: str) -> None:
    took = duration(seconds_between(phase["started_at"], phase["ended_at"])) if phase["ended_at"] else ""
    console.say()
    about = (phase["name"], phase["agent"], phase["status"], took, dollars(phase["cost"]), phase["model"])
    console.say_table([[*filter(None, about)]])
    _say((f"Prompt: {one_line(prompt, 300)}", "text") for prompt in phase["prompts"])
    _say(said_in(phase))
    # Every loss and breach is listed. Of the rest, enough to see what happened.
    marked = [c for c in phase["changes"] if c["lost"] or c["breach"] or c["weakened"]]
    others = [c for c in phase["changes"] if not (c["lost"] or c["breach"] or c["weakened"])]
    listed = marked + others[:_MOST_CHANGES]
    console.say_table(((LETTERS.get(c["change"], " "), c["path"], _counts(c), _fate(c)) for c in listed), "  ")
    if len(others) > _MOST_CHANGES:
        console.say(f"  and {count(len(others) - _MOST_CHANGES, 'more change')}, which --json lists")
    _say(_origins(listed))
    _say(decided_in(phase))
    if text := phase.get(output, "").rstrip("\n"):
        console.say(text if output == "output" else "\n".join(f"  | {line}".rstrip() for line in text.split("\n")))
    for change in phase["changes"]:
        console.write(change.get("patch", ""))
