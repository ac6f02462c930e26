"""What `sssf check` finds in a config that loads. It starts no agent, and runs no workflow's file."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from sssf.core.agents.registry import ADAPTERS
from sssf.core.base.errors import DeniedError, UsageError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.boundary import Boundary
from sssf.core.config import advice
from sssf.core.config.loading import PROGRAMS, Config
from sssf.core.config.model import Agent
from sssf.core.guard.snapshot.unheld import will_not_hold
from sssf.core.workflow.preflight import OMITS_THE_REQUEST, limits_of, missing_files, unbounded
from sssf.core.workflow.prompts import Templates

_AGENT_FIELDS = {"name", "coding_agent", "model", "thinking", "tools", "writes", "may_commit", "on_breach"}


@dataclass(frozen=True)
class CheckedAgent:
    settings: Agent
    is_built_in: bool
    may_write: str


@dataclass(frozen=True)
class Checkup:
    """`faults` are why the agents in `unable` can never start. `differences` are from SSSF's verdicts."""

    config: Config
    agents: list[CheckedAgent]
    shared: Boundary
    unable: list[str]
    faults: list[str]
    warnings: list[str]
    notes: list[str]
    differences: list[str]

    @property
    def verdict(self) -> str:
        name = self.config.document.name
        if self.unable:
            return f"{name} loads, but {', '.join(self.unable)} can never start."
        if not self.config.path:
            return "There is no config, so the defaults apply."
        return f"{name} is valid."

    @property
    def shown_notes(self) -> list[str]:
        return self.notes + self.differences if self.config.mentions_sssf else self.notes

    @property
    def shown_lists(self) -> dict[str, tuple[str, ...]]:
        lists = {name.replace("_", " "): self.config.without_sssf_names(texts) for name, texts in self._lists.items()}
        return {name: texts for name, texts in lists.items() if texts}

    @property
    def _lists(self) -> dict[str, tuple[str, ...]]:
        return {
            "protected": self.shared.protected,
            "always_protected": self.shared.always_protected,
            "guarded_if_ignored": self.shared.guard_ignored,
            "forbidden": self.shared.forbidden,
            "always_writable": self.shared.runtime,
            "checks": tuple(self.config.checks),
            "workflows": tuple(self.config.workflows),
        }

    def json(self) -> dict[str, Any]:
        return {
            "version": 1,
            "valid": not self.unable,
            "cannot_start": self.unable,
            "agents": [a.settings.values_of(_AGENT_FIELDS) | {"built_in": a.is_built_in} for a in self.agents],
            **self._lists,
            "warnings": self.faults + self.warnings,
            "notes": self.notes + self.differences,
        }


def _faults(config: Config, agent: Agent) -> Iterator[str]:
    """One of the usual CLIs may just not be installed here, which is no fault of the config."""
    yield from unbounded(config, agent)
    yield from (missing := list(missing_files(config, agent)))
    if not missing:
        try:
            Templates.of(config, agent)
        except UsageError as error:
            yield str(error)
    if not (adapter := ADAPTERS.get(agent.coding_agent)):
        yield from limits_of(config, agent)
    elif agent.coding_agent not in PROGRAMS and (problem := adapter.problem(agent, config.root)):
        yield problem


def _limits(config: Config, agent: Agent) -> Iterator[str]:
    if agent.coding_agent in ADAPTERS:
        yield from limits_of(config, agent)
    with suppress(UsageError):
        if Templates.of(config, agent).omits_the_request:
            yield OMITS_THE_REQUEST


def _not_installed(config: Config, agent: Agent) -> Iterator[str]:
    if (program := PROGRAMS.get(agent.coding_agent)) and not shutil.which(program):
        yield f"{program} is not on PATH here, and is needed for workflows"


def _said_once(config: Config, agents: list[Agent], find: Callable[[Config, Agent], Iterable[str]]) -> list[str]:
    names_by_text: dict[str, list[str]] = defaultdict(list)
    for agent in agents:
        for text in dict.fromkeys(find(config, agent)):
            names_by_text[text].append(agent.name)
    return [f"{', '.join(names)}: {text}" for text, names in names_by_text.items()]


def unheld_data(config: Config) -> list[str]:
    places = will_not_hold(config.root, config.boundary(Agent(name="any")), config.settings.snapshot)
    return [f"not held, so it could not be brought back: {place}" for place in places]


def check_config(config: Config) -> Checkup:
    for name in config.settings.grants:
        try:
            config.grant(name)
        except DeniedError as denial:
            raise config.document.error(("grants", name), str(denial)) from denial
    own_names = {agent.name for agent in config.settings.agents}
    agents = [config.agent(name) for name in config.agent_names]
    own = [agent for agent in agents if agent.name in own_names]
    # A built-in agent matters where the config names it, or names no other.
    named = own_names | config.agents_in_own_workflows
    in_use = [agent for agent in agents if agent.name in named or not own]
    warnings = [*config.warnings, *advice.on_patterns(config), *_said_once(config, own, _limits)]
    return Checkup(
        config=config,
        agents=[CheckedAgent(a, a.name not in own_names, config.boundary(a).summary) for a in agents],
        shared=config.boundary(Agent(name="any")),
        unable=[agent.name for agent in in_use if any(_faults(config, agent))],
        faults=_said_once(config, in_use, _faults),
        warnings=list(dict.fromkeys(warnings)),
        notes=[*_said_once(config, own, _not_installed), *unheld_data(config)],
        differences=[*advice.always_differs(config), *_said_once(config, own, advice.differences_from_sssf)],
    )
