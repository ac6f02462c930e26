"""What one agent may write, and the verdict on each path."""

from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from sssf.core.policy.patterns import ANY_NAME, Pattern, PatternSet

GUARD_IGNORED = ("**/.env", "**/.env.*", "**/*.pem", "**/*.key")
_NOISE_FOLDERS = "__pycache__ .hypothesis htmlcov .idea .pytest_cache .mypy_cache .ruff_cache .tox .nox .nyc_output"
_NOISE_FILES = ".coverage .coverage.* .DS_Store Thumbs.db .*.sw? *~ .#* #*# .eslintcache .nfs0*"
NOISE = (
    *(f"**/{name}/" for name in (*_NOISE_FOLDERS.split(), ".ipynb_checkpoints")),
    *(f"**/{name}" for name in _NOISE_FILES.split()),
)


class Rule(StrEnum):
    RUNTIME = "data_dir"
    IGNORED = "ignored"
    FORBIDDEN = "forbidden"
    PROTECTED = "protected"
    WRITES = "writes"
    PERMIT = "permit"
    GIT = "git"


class Verdict(NamedTuple):
    rule: Rule
    breach: bool
    reason: str
    pattern: str = ""


class Facts(NamedTuple):
    """What the snapshot knows about a path. `litter` marks a cache or virtual environment."""

    tracked: bool = False
    ignored: bool = False
    litter: bool = False
    is_folder: bool = False


@dataclass(frozen=True)
class Boundary:
    """`roots` are a permit's write roots. `accepted` are exact paths that were judged and approved earlier."""

    agent: str
    writes: tuple[str, ...] | None = None
    protected: tuple[str, ...] = ()
    always_protected: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    guard_ignored: tuple[str, ...] = GUARD_IGNORED
    noise: tuple[str, ...] = ()
    runtime: tuple[str, ...] = ()
    may_commit: bool = False
    roots: tuple[str, ...] | None = None
    accepted: tuple[str, ...] = ()

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Boundary":
        lists: dict[str, Any] = {key: tuple(value) for key, value in saved.items() if isinstance(value, list)}
        return cls(**saved | lists)

    @cached_property
    def _sets(self) -> dict[str, PatternSet]:
        names = {field.name for field in fields(self)} - {"agent", "may_commit", "accepted"}
        sets = {name: PatternSet(getattr(self, name) or ()) for name in names}
        return sets | {"noise": PatternSet((*NOISE, *self.noise))}

    @cached_property
    def _accepted(self) -> frozenset[str]:
        return frozenset(self.accepted)

    def judge(self, path: str, facts: Facts) -> Verdict:
        sets = self._sets
        subject = f"{path}/{ANY_NAME}" if facts.is_folder else path
        protecting = sets["protected"].matching(subject) + sets["always_protected"].matching(subject)
        if self.is_secret(path, facts):
            protecting += sets["guard_ignored"].matching(path)
        forbidding = sets["forbidden"].matching(subject)
        if not facts.tracked:
            if not protecting and sets["runtime"].matches(subject):
                return Verdict(Rule.RUNTIME, False, "in data_dir")
            if facts.litter or sets["noise"].matches(subject):
                return Verdict(Rule.IGNORED, False, "left by an editor or a test runner")
            if facts.ignored and not protecting and not forbidding:
                return Verdict(Rule.IGNORED, False, "ignored by git")
        if forbidding:
            return Verdict(Rule.FORBIDDEN, True, f"forbidden by {forbidding[0].text}", forbidding[0].text)
        if path in self._accepted:
            return Verdict(Rule.WRITES, False, "approved earlier in this run")
        allowing = sets["writes"].matching(subject)
        for guard in protecting:
            if not any(entry.names(guard) for entry in allowing):
                return Verdict(Rule.PROTECTED, True, f"protected by {guard.text}", guard.text)
        if self.roots is not None and not self._holds("roots", path, subject):
            return Verdict(Rule.PERMIT, True, f"outside the permit's write_roots ({', '.join(self.roots) or 'none'})")
        if self.writes is None:
            return Verdict(Rule.WRITES, False, "writes is not limited")
        if self._holds("writes", path, subject):
            return Verdict(Rule.WRITES, False, f"inside {allowing[0].text}" if allowing else "on the way to writes")
        return Verdict(Rule.WRITES, True, f"outside {', '.join(self.writes)}" if self.writes else "read-only agent")

    def _holds(self, name: str, path: str, subject: str) -> bool:
        patterns = self._sets[name]
        return patterns.matches(subject) or (subject != path and patterns.reaches(path))

    def is_secret(self, path: str, facts: Facts) -> bool:
        return facts.ignored and not facts.tracked and not facts.is_folder and self.looks_secret(path)

    def looks_secret(self, path: str) -> bool:
        return self._sets["guard_ignored"].matches(path)

    def is_noise(self, folder: str) -> bool:
        return self._sets["noise"].matches(f"{folder}/{ANY_NAME}")

    def is_runtime(self, folder: str) -> bool:
        return self._sets["runtime"].matches(f"{folder}/{ANY_NAME}")

    @cached_property
    def _naming(self) -> list[Pattern]:
        names = ("protected", "always_protected", "forbidden", "guard_ignored", "writes")
        return [pattern for name in names for pattern in self._sets[name].positive]

    def names_folder(self, folder: str, outermost: str) -> bool:
        """Whether a pattern asks us to enter this folder, which is or lies in the ignored folder `outermost`."""
        above = outermost.rpartition("/")[0]
        return any(
            (f"{pattern.literal}/".startswith(f"{outermost}/") and pattern.reaches(folder))
            or (pattern.covers(outermost) and not (pattern.covers(above) if above else pattern.matches(ANY_NAME)))
            for pattern in self._naming
        )

    @property
    def summary(self) -> str:
        own = "anything not protected" if self.writes is None else ", ".join(self.writes) or "nothing (read-only)"
        return own if self.roots is None else f"{own}, within {', '.join(self.roots) or 'no write root'}"
