"""Everything that can be known to be wrong before a phase starts."""

from collections.abc import Iterator, Sequence

from sssf.core.agents.registry import ADAPTERS
from sssf.core.base.errors import DeniedError, UsageError
from sssf.core.base.system.process import cannot_run
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.config.steps import AgentStep, CheckStep, LandStep, RehearseStep, Step
from sssf.core.workflow import budget
from sssf.core.workflow.gates import check_of
from sssf.core.workflow.prompts import Templates

OMITS_THE_REQUEST = "its prompt files have no {{prompt}}, so it is never given the request"


def limits_of(config: Config, agent: Agent, shell: bool = True) -> Iterator[str]:
    if not (adapter := ADAPTERS.get(agent.coding_agent)):
        yield f"coding_agent {agent.coding_agent!r} is not supported; choose from {', '.join(ADAPTERS)}"
        return
    yield from adapter.limits(agent, shell)
    if gap := budget.uncounted(config.settings.defaults, adapter.reports_cost, adapter.reports_tokens):
        yield gap


def unbounded(config: Config, agent: Agent) -> Iterator[str]:
    adapter = ADAPTERS.get(agent.coding_agent)
    limits = config.settings.defaults
    if adapter and (problem := budget.unbounded(limits, agent, adapter.reports_cost, adapter.reports_tokens)):
        yield problem


def missing_files(config: Config, agent: Agent) -> Iterator[str]:
    extensions = agent.harness_engineering if agent.coding_agent == "pi" else ()
    for name in (agent.prompt_engineering.system, agent.prompt_engineering.user, *extensions):
        if name and ":" not in name and not config.place(name).exists():
            yield f"the file {name} is missing"


class Cast:
    """The agents of a run. Each is checked once, and its prompts are read then."""

    def __init__(self, config: Config) -> None:
        self.agents: dict[str, Agent] = {}
        self.templates: dict[str, Templates] = {}
        self._config = config
        self._problems_by_program: dict[tuple[str, tuple[str, ...]], str | None] = {}
        self._warnings: dict[str, None] = {}
        self._warnings_taken = 0

    def admit(self, steps: Sequence[Step], has_proposal: bool) -> None:
        """Raises with every reason why these steps could not be taken."""
        problems: list[str] = []
        for step in steps:
            has_proposal |= isinstance(step, AgentStep) and step.output == "proposal"
            try:
                for name in step.agents:
                    has_shell = not isinstance(step, AgentStep) or step.has_shell
                    problems += [f"{name}: {problem}" for problem in self._admit_agent(name, has_shell)]
                _check_step(self._config, step, has_proposal)
            except UsageError as error:
                problems.append(str(error))
        if problems:
            raise UsageError("\n".join(dict.fromkeys(problems)))

    def take_warnings(self) -> list[str]:
        """Those that have not been given before."""
        new = list(self._warnings)[self._warnings_taken :]
        self._warnings_taken = len(self._warnings)
        return new

    def _admit_agent(self, name: str, has_shell: bool) -> list[str]:
        config = self._config
        agent = self.agents[name] = config.agent(name)
        limits = list(limits_of(config, agent, has_shell))
        if not (adapter := ADAPTERS.get(agent.coding_agent)):
            return limits
        self._warnings |= dict.fromkeys(f"{name}: {limit}" for limit in limits)
        program = (agent.coding_agent, agent.command)
        if program not in self._problems_by_program:
            self._problems_by_program[program] = adapter.problem(agent, config.root)
        missing = list(missing_files(config, agent))
        if not missing and name not in self.templates:
            self.templates[name] = Templates.of(config, agent)
            if self.templates[name].omits_the_request:
                self._warnings[f"{name}: {OMITS_THE_REQUEST}"] = None
        return [*filter(None, [self._problems_by_program[program]]), *missing, *unbounded(config, agent)]


def _check_step(config: Config, step: Step, has_proposal: bool) -> None:
    names: Sequence[str] = ()
    if isinstance(step, CheckStep):
        names = step.check
    elif isinstance(step, AgentStep):
        names = [name for name in map(check_of, step.gates) if name]
    for name, check in config.checks_named(names).items():
        is_on_our_path = check.argv and "/" not in check.argv[0] and "PATH" not in step.env
        if is_on_our_path and (problem := cannot_run(check.argv[0], config.root)):
            raise UsageError(f"the check {name!r} cannot run: {problem}")
    if isinstance(step, RehearseStep | LandStep) and not has_proposal:
        raise UsageError(f"phase {step.name} needs an earlier phase with `output: proposal`")
    if isinstance(step, RehearseStep):
        config.grant_name(step.rehearse)
        config.rehearsal_checks(step.checks)


def sandbox_refusal(config: Config, steps: Sequence[Step]) -> tuple[Step, DeniedError] | None:
    """Known before any agent is paid for."""
    from sssf.core.sandbox import bubblewrap

    for step in steps:
        try:
            if isinstance(step, RehearseStep):
                config.grant(step.rehearse)
                bubblewrap.probe()
        except DeniedError as denial:
            return step, denial
    return None
