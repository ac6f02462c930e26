"""Finding the config, and answering what it means for each agent, check, grant and workflow."""

import difflib
import os
import shutil
from collections.abc import Iterable
from dataclasses import field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sssf.core.base.errors import ConfigError, UsageError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.policy.grants import Grant, Role
from sssf.core.base.policy.patterns import PatternSet
from sssf.core.base.policy.permits import Permit
from sssf.core.base.policy.tools import hook_folders
from sssf.core.base.state_home import home_folder, state_home
from sssf.core.base.system.folding import folds_case
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.config import keys
from sssf.core.config.choices import COMMAND_MARK, OnLoss
from sssf.core.config.document import Key, YamlFile
from sssf.core.config.encrypted import encrypted_patterns
from sssf.core.config.fields import composed, pattern
from sssf.core.config.files import PLACES, find_config
from sssf.core.config.model import Agent, Check, Defaults, Inheritable, PermitFile, Roster, Settings
from sssf.core.config.protections import Protections

if TYPE_CHECKING:
    from sssf.core.config.steps import Step

PERMIT_FILE = "permits.json"
PROGRAMS = {"pi": "pi", "claude_code": "claude", "codex": "codex"}
_ENV_UNGUARDED = (
    "replaces the default list, so an ignored .env is no longer guarded."
    ' Add "**/.env" to keep that, or "!**/.env" if you mean it.'
)


@cache
def _starters() -> YamlFile:
    return YamlFile.read(Path(__file__).with_name("starters.yaml"))


@cache
def starter_agents() -> tuple[Agent, ...]:
    return _starters().validate(Roster).agents


@cache
def starter_workflows() -> dict[str, tuple["Step", ...] | str]:
    return _starters().validate(Settings).workflows


def installed_agents() -> list[str]:
    return [name for name, program in PROGRAMS.items() if shutil.which(program)]


def _unknown(kind: str, name: str, choices: Iterable[str]) -> UsageError:
    names = sorted(choices)
    if near := difflib.get_close_matches(name, names, 1):
        advice = f"Did you mean {near[0]}?"
    elif names:
        advice = f"Choose from {', '.join(names)}."
    else:
        advice = "None is set."
    return UsageError(f"there is no {kind} named {name!r}. {advice}")


@dataclass(frozen=True)
class Config:
    """Read once, before a run. Nothing that an agent writes afterwards changes it."""

    root: Path
    path: Path | None = None
    document: YamlFile = field(default_factory=lambda: YamlFile(PLACES[0]))
    settings: Settings = field(default_factory=Settings)
    permit: Permit = field(default_factory=Permit)
    hooks: str = ""
    warnings: tuple[str, ...] = ()
    # Those of the warnings that are about a key which is ignored, each with that key.
    unsupported: dict[str, str] = field(default_factory=dict)
    # `--fence` or `--no-fence`, which overrides every `fence:` in the file.
    fence: bool | None = None
    witness: bool | None = None
    # `--title`.
    title: str = ""
    # Those of the workflow in Python that is being run, which are protected like the config.
    workflow_files: tuple[Path, ...] = ()
    # In a task's worktree: the checkout that the config and the files it names come from, and the id of a first run.
    checkout: Path | None = None
    run_id: str = ""
    # Uncommitted files there that an earlier run wrote, and so are not the user's work.
    agent_made: tuple[str, ...] = ()
    # For each protection as it was typed: that, and its spelling with a slash if it can only mean folders.
    with_folders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Patterns for the files that git stores encrypted.
    encrypted: tuple[str, ...] = ()
    # Where the folders that we write in led when this was read. A link that an agent leaves there is a breach.
    targets: dict[Path, Path] = field(default_factory=dict)

    @classmethod
    def load(cls, root: Path, given: Path | None = None) -> "Config":
        path = given or find_config(root)
        name = os.path.relpath(path, root) if path and not given else str(given or PLACES[0])
        document = YamlFile.read(path, name) if path else YamlFile(name)
        _agents_as_a_list(document)
        unsupported = keys.review(document, Settings)
        warnings = list(unsupported)
        if path and document.data is None:
            warnings.append(f"{name} is empty, so the defaults apply")
        settings = document.validate(Settings)
        if _drops_the_env_guard(settings.defaults.guard_ignored):
            warnings.append(f"{document.where(('defaults', 'guard_ignored'))}: {_ENV_UNGUARDED}")
        permit, permit_document = _permit(root, warnings)
        git_settings = decode(git.attempt("config", "--list", cwd=root).stdout).splitlines()
        has_hooks = any(line.startswith("core.hookspath=") for line in git_settings)
        hooks = git.setting(root, "core.hooksPath", "--type=path") if has_hooks else ""
        config = cls(root, path.absolute() if path else None, document, settings, permit, hooks, tuple(warnings))
        config._check_names()
        with_folders, doubts = config._review_protections(permit_document)
        folders = [config.data_dir]
        if config.mirror and not config.mirror.is_relative_to(config.data_dir):
            folders.append(config.mirror.parent)
        return replace(
            config,
            warnings=(*warnings, *doubts),
            unsupported=unsupported,
            with_folders=with_folders,
            encrypted=encrypted_patterns(root, git_settings),
            targets={folder: folder.resolve() for folder in folders},
        )

    @property
    def brief_warnings(self) -> tuple[str, ...]:
        """The warnings to show as a run starts, with all unsupported keys on one line."""
        if len(self.unsupported) < 2:
            return self.warnings
        names = list(dict.fromkeys(self.unsupported.values()))
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        line = f"{self.document.name}: not supported, so ignored: {listed}. `sssf check` names each line."
        return (line, *(warning for warning in self.warnings if warning not in self.unsupported))

    def _review_protections(self, permit_document: YamlFile) -> tuple[dict[str, tuple[str, ...]], list[str]]:
        """Returns the spellings that each pattern stands for, and the warnings. Raises for a plain mistake."""
        owners: list[tuple[YamlFile, Key, Defaults | Agent | Permit]] = [
            (self.document, ("defaults",), self.settings.defaults),
            (permit_document, (), self.permit),
            *((self.document, ("agents", position), agent) for position, agent in enumerate(self.settings.agents)),
        ]
        typed = [
            (document, (*key, name, position), text)
            for document, key, owner in owners
            for name in ("protected_files", "forbidden_globs")
            for position, text in enumerate(getattr(owner, name, ()))
        ]
        protections = Protections(self.root, self._folds_case)
        for document, key, text in typed:
            if mistake := protections.mistake_in(text):
                raise document.error(key, mistake)
        with_folders = {text: protections.with_folders(text) for _, _, text in typed}
        shared = [each for _, key, text in typed if key[0] != "agents" for each in with_folders[text]]
        doubts: list[str] = []
        for document, key, text in typed:
            beside = [each for _, other, text in typed if other[:2] == key[:2] for each in with_folders[text]]
            doubts += (f"{document.where(key)}: {doubt}" for doubt in protections.doubts(text, shared + beside))
        return with_folders, doubts

    def _spelled_out(self, patterns: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each for text in patterns for each in self.with_folders.get(text, (text,))))

    def through_own_links(self, place: Path) -> Path:
        """The user's links on the way to it are followed, and no others."""
        for folder, target in self.targets.items():
            if place.is_relative_to(folder):
                return target / place.relative_to(folder)
        return place

    def _check_names(self) -> None:
        seen: dict[str, int] = {}
        for position, agent in enumerate(self.settings.agents):
            if seen.setdefault(agent.name, position) != position:
                raise self.document.error(("agents", position, "name"), f"{agent.name} is named twice. Keep one.")
        for workflow, steps in self._own_step_lists.items():
            for position, step in enumerate(steps):
                for name in step.agents:
                    if name not in seen and name not in self.agent_names:
                        key = "agent" if name == getattr(step, "agent", "") else "fix"
                        problem = _unknown("agent", name, self.agent_names)
                        raise self.document.error(("workflows", workflow, position, key), str(problem))
        if self.root.is_relative_to(os.path.realpath(self.data_dir)):
            message = "holds the whole repository, so every new file would be allowed. Use a folder such as .sssf"
            raise self.document.error(("defaults", "data_dir"), message)

    @property
    def is_from_sssf(self) -> bool:
        return bool(self.path and self.path.is_relative_to(self.place("adws")))

    @property
    def mentions_sssf(self) -> bool:
        """Whether SSSF's names mean anything to this user, wherever the config is kept."""
        return self.is_from_sssf or "adws/" in str(self.document.data) or (self.root / "adws").is_dir()

    def without_sssf_names(self, patterns: Iterable[str]) -> tuple[str, ...]:
        """The patterns to show. SSSF's places are protected for everyone, but are news only to its users."""
        return tuple(text for text in patterns if self.mentions_sssf or not text.startswith("adws/"))

    def place(self, text: str) -> Path:
        return (self.checkout or self.root) / os.path.expanduser(text.replace("\\", "/"))

    def _in_own_tree(self, place: Path) -> Path:
        if self.checkout and place.is_relative_to(self.checkout):
            return self.root / place.relative_to(self.checkout)
        return place

    @property
    def data_dir(self) -> Path:
        usual = "adws/adw_data" if self.is_from_sssf else ".sssf"
        return self._in_own_tree(self.place(self.settings.defaults.data_dir or usual))

    @property
    def mirror(self) -> Path | None:
        named = self.settings.observability.db or self.settings.defaults.trace_db
        return self.through_own_links(self.place(named)) if named else None

    @property
    def agent_names(self) -> list[str]:
        return list(dict.fromkeys(agent.name for agent in (*self.settings.agents, *starter_agents())))

    def agent(self, name: str) -> Agent:
        """The agent with its defaults filled in. A starter stands in for a name that the config lacks."""
        name = composed(name)
        is_own = any(agent.name == name for agent in self.settings.agents)
        for agent in self.settings.agents if is_own else starter_agents():
            if agent.name == name:
                return self.with_defaults(_tuned(agent) if is_own else agent)
        raise _unknown("agent", name, self.agent_names)

    def chosen_agent(self, name: str, writes: tuple[str, ...], default_name: str = "agent") -> Agent:
        """The agent that --agent names, or one that may write what --writes gives."""
        if name and writes:
            raise UsageError("give --agent or --writes, not both")
        if name:
            return self.agent(name)
        if not writes:
            return self.with_defaults(Agent(name=default_name))
        patterns = tuple(self._typed_pattern(text) for text in writes if text)
        return self.with_defaults(Agent(name=default_name, writes=patterns))

    def _typed_pattern(self, text: str) -> str:
        if os.path.isabs(text) and Path(text).is_relative_to(self.root):
            ending = "/" if text.endswith("/") else ""
            text = os.path.relpath(text, self.root) + ending
        try:
            return pattern(text)
        except ValueError as error:
            raise UsageError(f"--writes: {error}") from error

    def with_defaults(self, agent: Agent) -> Agent:
        unset = {each.name for each in fields(Inheritable)} - agent.given
        values = {key: getattr(self.settings.defaults, key) for key in unset}
        if agent.command and "coding_agent" in unset:
            values["coding_agent"] = "command"
        agent = agent.changed(**values)
        spelled = (agent.coding_agent or self._usual_coding_agent(agent)).replace("-", "_")
        return agent.changed(coding_agent="claude_code" if spelled == "claude" else spelled)

    def _usual_coding_agent(self, agent: Agent) -> str:
        if agent.command:
            return "command"
        if self.is_from_sssf:
            return "pi"
        return next(iter(installed_agents()), "pi")

    def _inside(self, places: Iterable[Path]) -> tuple[str, ...]:
        """Each place as a pattern, both as it is named and where its links lead."""
        spellings = (Path(spell(place)) for place in places for spell in (os.path.normpath, os.path.realpath))
        inside = (str(place.relative_to(self.root)) for place in spellings if self.root in place.parents)
        return tuple(dict.fromkeys(f"/{text}" if text.startswith("!") else text for text in inside))

    @cached_property
    def _left_to_the_witness(self) -> tuple[str, ...]:
        """In a folder that is no repository: one that the agent makes, our state, and tools' state at home."""
        if git.is_repository(self.root):
            return ()
        at_home = ("/.*", "/.*/") if str(self.root) == home_folder() else ()
        return (*self._inside([self.root / ".git", state_home()]), *at_home)

    @cached_property
    def _folds_case(self) -> bool:
        return folds_case(self.root)

    def boundary(self, agent: Agent) -> Boundary:
        defaults = self.settings.defaults
        hooks = hook_folders(self.hooks, has_husky=(self.root / ".husky").is_dir())
        named = [*PLACES, PERMIT_FILE, *hooks, *defaults.harness_engineering]
        for each in self.settings.agents:
            named += (each.prompt_engineering.system, each.prompt_engineering.user, *each.harness_engineering)
        named += self.named_workflow_files.values()
        always = [*map(self.place, filter(None, named)), *filter(None, [self.path]), *self.workflow_files]
        always = [self._in_own_tree(place) for place in always]
        databases = [Path(f"{self.mirror}{end}") for end in ("", "-wal", "-shm", "-journal") if self.mirror]
        return Boundary(
            agent=agent.name,
            writes=agent.writes,
            within=_with_a_start(agent.within),
            protected=self._spelled_out(defaults.protected_files + agent.protected_files),
            always_protected=tuple(text for text in self._inside(always) if not text.startswith(".git/")),
            forbidden=self._spelled_out(defaults.forbidden_globs + agent.forbidden_globs + self.permit.forbidden_globs),
            guard_ignored=defaults.guard_ignored,
            encrypted=self.encrypted,
            noise=defaults.noise,
            runtime=self._inside([self.data_dir, *databases]) + self._left_to_the_witness,
            may_commit=agent.may_commit,
            rebuildable=self.settings.snapshot.rebuildable,
            loss_is_breach=agent.on_loss is OnLoss.BREACH,
            loss_is_warning=agent.on_loss is OnLoss.WARN,
            fold_case=self._folds_case,
        )

    @property
    def checks(self) -> dict[str, Check]:
        quality = self.settings.quality
        found = {check.name: check for check in quality.checks if check.name}
        if quality.test and quality.test.text:
            found["test"] = quality.test.changed(timeout_seconds=quality.test_timeout_seconds)
        return {name: check for name, check in (found | self.settings.checks).items() if not check.is_placeholder}

    def checks_named(self, names: Iterable[str]) -> dict[str, Check]:
        checks = self.checks
        chosen: dict[str, Check] = {}
        for name in names:
            if name.startswith(COMMAND_MARK):
                chosen[name] = Check(command=name.removeprefix(COMMAND_MARK))
            elif name == "all" and checks and name not in checks:
                chosen |= checks
            elif composed(name) in checks:
                chosen[composed(name)] = checks[composed(name)]
            else:
                name = "test" if name == "all" else name
                example = f"checks: {{{name}: <your command>}}"
                raise UsageError(f"the check {name!r} is not set. Add `{example}` to {self.document.name}.")
        return chosen

    def rehearsal_checks(self, names: Iterable[str] | None) -> dict[str, Check]:
        return self.checks_named({"test"} & self.checks.keys() if names is None else names)

    @property
    def workflows(self) -> dict[str, tuple["Step", ...] | str]:
        """Each one's steps, or its file."""
        own = self.settings.workflows
        return own | {name: steps for name, steps in starter_workflows().items() if name not in own}

    @property
    def named_workflow_files(self) -> dict[str, str]:
        return {name: file for name, file in self.settings.workflows.items() if isinstance(file, str)}

    @property
    def _own_step_lists(self) -> dict[str, tuple["Step", ...]]:
        return {name: steps for name, steps in self.settings.workflows.items() if not isinstance(steps, str)}

    @property
    def agents_in_own_workflows(self) -> set[str]:
        return {name for steps in self._own_step_lists.values() for step in steps for name in step.agents}

    def workflow(self, name: str) -> tuple[str, tuple["Step", ...] | str]:
        for spelling in (composed(name), composed(name).removeprefix("adw_")):
            if spelling in self.workflows:
                return spelling, self.workflows[spelling]
        raise _unknown("workflow", name, self.workflows)

    def grant_name(self, name: str) -> str:
        """A role stands for the first grant that has it."""
        name = composed(name)
        grants = self.settings.grants
        found = name if name in grants else next((key for key, grant in grants.items() if grant.role == name), None)
        if found is None and name == Role.REHEARSAL:
            raise UsageError(f"no grant has `role: rehearsal`. Add one under `grants` in {self.document.name}.")
        if found is None:
            raise _unknown("grant", name, grants)
        return found

    def grant(self, name: str) -> Grant:
        name = self.grant_name(name)
        settings = self.settings.grants[name]
        rights = {right.name for right in fields(Grant)} - {"name", "role"}
        return Grant(name, Role(settings.role), **settings.values_of(rights))


def _tuned(agent: Agent) -> Agent:
    """An entry that keeps a built-in agent's prompt keeps its boundary too, unless it sets one."""
    built_in = next((each for each in starter_agents() if each.name == agent.name), None)
    if not built_in or agent.system_prompt or agent.prompt_engineering.system:
        return agent
    kept: dict[str, object] = {"purpose": agent.purpose or built_in.purpose}
    if agent.writes is None and built_in.writes is not None:
        kept["writes"] = built_in.writes
    return agent.changed(**kept)


def _with_a_start(within: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """A list that only takes away does so from everything."""
    return (".", *within) if within and not PatternSet(within).positive else within


def _drops_the_env_guard(patterns: tuple[str, ...]) -> bool:
    """Whether the list says nothing of .env, for it or against it."""
    return not PatternSet(tuple(text.removeprefix("!") for text in patterns)).matches(".env")


def _agents_as_a_list(document: YamlFile) -> None:
    agents = document.data.get("agents") if isinstance(document.data, dict) else None
    if not isinstance(agents, dict):
        return
    positions = {name: position for position, name in enumerate(agents)}
    for key, line in list(document.lines.items()):
        if len(key) > 1 and key[0] == "agents":
            document.lines["agents", positions[key[1]], *key[2:]] = document.lines.pop(key, line)
    document.data["agents"] = [
        {"name": name, **(body or {})} if body is None or isinstance(body, dict) else body
        for name, body in agents.items()
    ]


def _permit(root: Path, warnings: list[str]) -> tuple[Permit, YamlFile]:
    if not os.path.lexists(root / PERMIT_FILE):
        return Permit(), YamlFile(PERMIT_FILE)
    document = YamlFile.read(root / PERMIT_FILE, PERMIT_FILE)
    warnings += keys.review(document, PermitFile)
    permit = document.validate(PermitFile)
    if permit.version > 1:
        raise ConfigError(f"{document.where(('version',))}: is {permit.version}, and this sssf reads 1. Upgrade sssf.")
    return Permit(permit.demo_id, permit.write_roots, permit.forbidden_globs, permit.max_flush), document
