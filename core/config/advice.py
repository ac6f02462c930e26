"""Notes for `sssf check`: patterns that may not mean what they seem to, and verdicts that differ from SSSF's."""

from collections.abc import Iterator

from sssf.core.base.policy.patterns import Pattern, PatternSet
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent


def on_patterns(config: Config) -> Iterator[str]:
    defaults = config.settings.defaults
    lists = {
        "protected_files": defaults.protected_files,
        "forbidden_globs": defaults.forbidden_globs + config.permit.forbidden_globs,
        **{f"{agent.name}'s writes": config.agent(agent.name).writes or () for agent in config.settings.agents},
    }
    for owner, texts in lists.items():
        if texts and not PatternSet(texts).positive:
            yield f"{owner} only takes away, so it matches nothing. Add `.` for everything else."
        for text in texts:
            if "," in text and owner.endswith("writes"):
                yield f"{owner}: {text!r} is one pattern; commas and braces are plain text. Write a list."
            is_shallow = "/" not in text and not Pattern.parse(text).is_literal
            if owner == "forbidden_globs" and is_shallow and not any(f'"{text}"' in told for told in config.warnings):
                yield f"{owner}: {text!r} matches only at the root. Write '**/{text}' for every folder."
    for agent in config.settings.agents:
        if "writes" in agent.given and config.agent(agent.name).writes is None:
            yield f"{agent.name}'s writes is blank, so it may write anything that is not protected. `[]` is read-only."
    for name, file in config.named_workflow_files.items():
        if not config.place(file).is_file():
            yield f"the workflow {name} cannot run: the file {file} is missing."
    for check in (*config.settings.quality.checks, *config.settings.checks.values()):
        if check.text and check.is_placeholder:
            yield f"the check {check.name or check.text!r} is a placeholder that always passes, so it counts as unset."


def differences_from_sssf(config: Config, agent: Agent) -> Iterator[str]:
    boundary = config.boundary(agent)
    protected = PatternSet(boundary.protected).positive
    writes = [Pattern.parse(text) for text in agent.writes or ()]
    for entry in writes:
        if reading := _other_reading(config, entry, writes):
            yield f"writes {entry.text!r} {reading}"
        places = [guard.text for guard in protected if _overlaps(entry, guard) and not entry.names(guard)]
        if places and not entry.negated:
            yield f"writes {entry.text!r} does not unlock {', '.join(places)}; in SSSF any match does"
    for guard in protected:
        if reading := _other_reading(config, guard, protected):
            yield f"protected_files {guard.text!r} {reading}"
    if agent.protected_files:
        yield "protected_files on an agent adds to the defaults; SSSF ignores it"
    if agent.tools == ():
        yield "`tools: []` means no tools; SSSF gives all of them"


def always_differs(config: Config) -> Iterator[str]:
    boundary = config.boundary(Agent(name="any"))
    listed = PatternSet(boundary.protected)
    extra = [path for path in boundary.always_protected if not listed.matches(path)]
    named = [path for path in extra if (config.root / path).exists() or path.startswith(boundary.runtime)]
    if named:
        more = f" and {len(named) - 3} more" if len(named) > 3 else ""
        yield f"always protected here, though not in SSSF: {', '.join(named[:3])}{more}"


def _overlaps(entry: Pattern, guard: Pattern) -> bool:
    if guard.is_folder:
        return entry.reaches(guard.literal)
    return entry.matches(guard.glob.replace("*", "x"))


def _other_reading(config: Config, pattern: Pattern, siblings: list[Pattern]) -> str:
    if pattern.negated:
        return "takes paths away; SSSF has no negation"
    if not pattern.glob or pattern.text.rstrip("/") != pattern.glob:
        return f"covers {pattern.glob or 'everything'}; in SSSF it matches nothing"
    if pattern.is_folder and not pattern.is_literal:
        return "matches folders by wildcard; in SSSF it matches nothing"
    if not pattern.is_folder and pattern.is_literal and (config.root / pattern.glob).is_dir():
        return "covers the folder; SSSF needs a trailing slash"
    if pattern.glob.startswith("**/") and pattern.glob[3:] not in (other.glob for other in siblings):
        return "also matches at the root; in SSSF it does not"
    return ""
