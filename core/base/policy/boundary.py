"""What one agent may write, and the verdict on each path."""

from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.patterns import ANY_NAME, Pattern, PatternSet, comparable
from sssf.core.base.policy.rebuildable import Rebuildable

GUARD_IGNORED = ("**/.env", "**/.env.*", "**/*.pem", "**/*.key")
_NOISE_FOLDERS = "__pycache__ .hypothesis htmlcov .pytest_cache .mypy_cache .ruff_cache .tox .nox .nyc_output"
NOISE_FOLDERS = (*_NOISE_FOLDERS.split(), ".ipynb_checkpoints")
_NOISE_FILES = ".coverage .coverage.* .DS_Store Thumbs.db .*.sw? *~ .#* #*# .eslintcache .nfs0*"
NOISE = (
    *(f"**/{name}/" for name in NOISE_FOLDERS),
    *(f"**/{name}" for name in _NOISE_FILES.split()),
)
# An IDE rewrites its files all day, so they are noise too. But they are the user's settings, and are held.
_IDE = "**/.idea/"
# There it keeps uncommitted work that the user has set aside.
_IDE_SHELF = "**/.idea/shelf/"


class Rule(StrEnum):
    RUNTIME = "data_dir"
    IGNORED = "ignored"
    FORBIDDEN = "forbidden"
    PROTECTED = "protected"
    WRITES = "writes"
    PERMIT = "permit"
    GIT = "git"
    IN_USE = "in_use"
    HOME = "home"
    PACKAGES = "packages"
    OTHERS = "not_the_agents"


class Verdict(NamedTuple):
    rule: Rule
    breach: bool
    reason: str
    pattern: str = ""


NOISY = Verdict(Rule.IGNORED, False, "left by an editor or a test runner")
GIT_IGNORED = Verdict(Rule.IGNORED, False, "ignored by git")
OUTSIDE = Verdict(Rule.HOME, False, "outside the work tree")
PATCHED = Verdict(Rule.PACKAGES, False, "patched in an installed package")
_FIRST_SECRET = Verdict(Rule.IGNORED, False, "the first secret file in its folder")
_RUNTIME = Verdict(Rule.RUNTIME, False, "in data_dir")


class Facts(NamedTuple):
    """What the snapshot knows about a path.

    `is_cache` marks a cache or virtual environment. `is_data` marks what lies in an ignored folder that no pattern
    names, which is entered only to hold it.
    """

    tracked: bool = False
    ignored: bool = False
    is_cache: bool = False
    is_folder: bool = False
    is_data: bool = False
    # It looks like a secret file, is new, and has no other beside it that it could override.
    is_first_secret: bool = False


class _Sets(NamedTuple):
    writes: PatternSet
    protected: PatternSet
    always_protected: PatternSet
    forbidden: PatternSet
    guard_ignored: PatternSet
    own_noise: PatternSet
    ide: PatternSet
    ide_shelf: PatternSet
    runtime: PatternSet
    roots: PatternSet
    within: PatternSet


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
    rebuildable: tuple[str, ...] = ()
    # With neither, `on_loss` is auto.
    loss_is_breach: bool = False
    loss_is_warning: bool = False
    fold_case: bool = False
    # Patterns for the files that git stores encrypted.
    encrypted: tuple[str, ...] = ()
    # A phase's own limit, which holds as well as `writes`, and unlocks nothing.
    within: tuple[str, ...] | None = None

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Boundary":
        lists: dict[str, Any] = {key: tuple(value) for key, value in saved.items() if isinstance(value, list)}
        return cls(**saved | lists)

    def _set_of(self, *texts: str) -> PatternSet:
        return PatternSet(texts, self.fold_case)

    @cached_property
    def _sets(self) -> _Sets:
        return _Sets(
            writes=self._set_of(*self.writes or ()),
            protected=self._set_of(*self.protected),
            always_protected=self._set_of(*self.always_protected),
            forbidden=self._set_of(*self.forbidden),
            guard_ignored=self._set_of(*self.guard_ignored),
            own_noise=self._set_of(*self.noise),
            ide=self._set_of(_IDE),
            ide_shelf=self._set_of(_IDE_SHELF),
            runtime=self._set_of(*self.runtime),
            roots=self._set_of(*self.roots or ()),
            within=self._set_of(*self.within or ()),
        )

    @cached_property
    def _noise(self) -> PatternSet:
        return self._set_of(*NOISE, *self.noise)

    @cached_property
    def _accepted(self) -> frozenset[str]:
        return frozenset(self.accepted)

    def judge(self, path: str, facts: Facts) -> Verdict:
        sets = self._sets
        subject = f"{path}/{ANY_NAME}" if facts.is_folder else path
        if facts.is_data:
            return _RUNTIME if sets.runtime.matches(subject) else GIT_IGNORED
        if facts.is_first_secret and not self.judge(path, Facts()).breach:
            return _FIRST_SECRET
        protecting = sets.protected.matching(subject) + sets.always_protected.matching(subject)
        if facts.ignored and not facts.tracked and not facts.is_folder:
            protecting += sets.guard_ignored.matching(path)
        forbidding = sets.forbidden.matching(subject)
        if not facts.tracked:
            if not protecting and sets.runtime.matches(subject):
                return _RUNTIME
            if facts.is_cache or self._noise.matches(subject) or sets.ide.matches(subject):
                return NOISY
            if facts.ignored and not protecting and not forbidding:
                return GIT_IGNORED
        elif not protecting and not forbidding and sets.own_noise.matches(subject):
            return Verdict(Rule.IGNORED, False, "listed as noise")
        if forbidding:
            return Verdict(Rule.FORBIDDEN, True, f"forbidden by {forbidding[0].text}", forbidding[0].text)
        if path in self._accepted:
            return Verdict(Rule.WRITES, False, "approved earlier in this run")
        allowing = sets.writes.matching(subject)
        for guard in protecting:
            if not any(entry.names(guard) for entry in allowing):
                return Verdict(Rule.PROTECTED, True, f"protected by {guard.text}", guard.text)
        if self.roots is not None and not _holds(sets.roots, path, subject):
            return Verdict(Rule.PERMIT, True, f"outside the permit's write_roots ({', '.join(self.roots) or 'none'})")
        if self.within is not None and not _holds(sets.within, path, subject):
            return Verdict(Rule.WRITES, True, f"this phase is held within {', '.join(self.within) or 'nothing'}")
        if self.writes is None:
            return Verdict(Rule.WRITES, False, "writes is not limited")
        if _holds(sets.writes, path, subject):
            return Verdict(Rule.WRITES, False, f"inside {allowing[0].text}" if allowing else "on the way to writes")
        return Verdict(Rule.WRITES, True, f"outside {', '.join(self.writes)}" if self.writes else "read-only agent")

    def is_in_writes(self, path: str, is_folder: bool = False) -> bool:
        """Whether `writes` and the permit cover this path, whatever else is said of it."""
        subject = f"{path}/{ANY_NAME}" if is_folder else path
        is_in_roots = self.roots is None or self._sets.roots.matches(subject)
        is_within = self.within is None or self._sets.within.matches(subject)
        return is_in_roots and is_within and (self.writes is None or self._sets.writes.matches(subject))

    def is_secret(self, path: str, facts: Facts) -> bool:
        """Whether the file's content must be masked on screen, and kept out of the trace and of patches."""
        is_guarded = facts.ignored and not facts.tracked and self.looks_secret(path)
        return not facts.is_folder and (is_guarded or self.is_encrypted(path))

    def is_encrypted(self, path: str) -> bool:
        return self.encrypted_files.matches(path)

    @cached_property
    def encrypted_files(self) -> PatternSet:
        return self._set_of(*self.encrypted)

    def looks_secret(self, path: str) -> bool:
        return self._sets.guard_ignored.matches(path)

    def is_noise(self, folder: str) -> bool:
        return self._noise.matches(f"{folder}/{ANY_NAME}")

    def is_ide_folder(self, folder: str) -> bool:
        return self._sets.ide.matches(f"{folder}/{ANY_NAME}")

    def leads_to_runtime(self, path: str) -> bool:
        return any(f"{place.lstrip('/')}/".startswith(f"{path}/") for place in self.runtime)

    def is_runtime(self, folder: str) -> bool:
        return self._sets.runtime.matches(f"{folder}/{ANY_NAME}")

    @cached_property
    def guarded(self) -> PatternSet:
        """Whatever any pattern protects or forbids. It is wider than the verdict, which also hears each `!`."""
        texts = (*self.protected, *self.always_protected, *self.forbidden, *self.guard_ignored)
        return self._set_of(*(text for text in texts if not text.startswith("!")))

    @cached_property
    def _rebuildable(self) -> Rebuildable:
        return Rebuildable(self.rebuildable, self.fold_case)

    def is_rebuildable_folder(self, folder: str) -> bool:
        """Whether a tool certainly makes this ignored folder again."""
        return self._rebuildable.is_certain(folder, is_folder=True)

    def is_rebuildable_file(self, path: str) -> bool:
        return self._rebuildable.is_certain(path, is_folder=False) or self._noise.matches(path)

    def may_be_output_folder(self, folder: str) -> bool:
        """Whether this ignored folder has a name like `build` or `logs`, which says nothing for certain."""
        return self._rebuildable.is_likely(folder, is_folder=True)

    def may_be_output_file(self, path: str) -> bool:
        is_ide_state = self._sets.ide.matches(path) and not self._sets.ide_shelf.matches(path)
        return is_ide_state or self._rebuildable.is_likely(path, is_folder=False)

    @cached_property
    def _naming(self) -> list[Pattern]:
        return [*self.guarded.positive, *self._sets.writes.positive]

    def names_folder(self, folder: str, outermost: str) -> bool:
        """Whether a pattern asks us to enter this folder, which is or lies in the ignored folder `outermost`."""
        folder = comparable(folder, self.fold_case)
        outermost = comparable(outermost, self.fold_case)
        above = outermost.rpartition("/")[0]
        for pattern in self._naming:
            points_inside = f"{pattern.literal}/".startswith(f"{outermost}/") and pattern.reaches(folder)
            if points_inside:
                return True
            if pattern.covers(outermost) and not pattern.matches(f"{above}/{ANY_NAME}" if above else ANY_NAME):
                return True
        return False

    @property
    def summary(self) -> str:
        own = "anything not protected" if self.writes is None else ", ".join(self.writes) or "nothing (read-only)"
        if self.within is not None and self.writes != ():
            own += f", and only within {', '.join(self.within) or 'nothing'}"
        return own if self.roots is None else f"{own}, within {', '.join(self.roots) or 'no write root'}"


def _holds(patterns: PatternSet, path: str, subject: str) -> bool:
    """A folder is held by a pattern that leads through it, too."""
    return patterns.matches(subject) or (subject != path and patterns.reaches(path))
