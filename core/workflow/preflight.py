"""Everything that can be known to be wrong before the first phase starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sssf.core.agents.command import cannot_run
from sssf.core.agents.registry import ADAPTERS
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent, Step
from sssf.core.errors import DeniedError, UsageError
from sssf.core.workflow.prompts import Templates
from sssf.core.workflow.steps.agent import has_shell


@dataclass
class Cast:
    """The agents of a run, with their prompts read once, before any of them can change a file."""

    agents: dict[str, Agent] = field(default_factory=dict)
    templates: dict[str, Templates] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def limits_of(config: Config, agent: Agent, shell: bool = True) -> Iterator[str]:
    if not (adapter := ADAPTERS.get(agent.coding_agent)):
        yield f"coding_agent {agent.coding_agent!r} is not supported; choose from {', '.join(ADAPTERS)}"
        return
    yield from adapter.limits(agent, shell)
    if config.settings.defaults.max_run_cost and not adapter.reports_cost:
        yield f"{agent.coding_agent} reports no cost, so max_run_cost does not count it"


def missing_files(config: Config, agent: Agent) -> Iterator[str]:
    extensions = agent.harness_engineering if agent.coding_agent == "pi" else ()
    for name in (agent.prompt_engineering.system, agent.prompt_engineering.user, *extensions):
        if name and ":" not in name and not config.place(name).exists():
            yield f"the file {name} is missing"


def prepare(config: Config, steps: Sequence[Step], has_proposal: bool = False) -> Cast:
    cast, problems, tried = Cast(), [], {}
    for step in steps:
        try:
            for name in filter(None, (step.agent, step.fix)):
                agent = cast.agents[name] = config.agent(name)
                limits = [f"{name}: {limit}" for limit in limits_of(config, agent, has_shell(step))]
                if not (adapter := ADAPTERS.get(agent.coding_agent)):
                    raise UsageError(limits[0])
                cast.warnings += [limit for limit in limits if limit not in cast.warnings]
                if (program := (agent.coding_agent, agent.command)) not in tried:
                    tried[program] = adapter.problem(agent, config.root)
                    problems += [f"{name}: {problem}" for problem in [tried[program]] if problem]
                if missing := list(missing_files(config, agent)):
                    problems += [f"{name}: {problem}" for problem in missing]
                else:
                    cast.templates[name] = Templates.of(config, agent)
            has_proposal |= step.output == "proposal"
            _check_step(config, step, has_proposal)
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(dict.fromkeys(problems)))
    return cast


def _check_step(config: Config, step: Step, has_proposal: bool) -> None:
    for name, check in config.checks_named([*step.check, *["test"] * ("tests_pass" in step.gates)]).items():
        if check.argv and "/" not in check.argv[0] and (problem := cannot_run(check.argv[0], config.root)):
            raise UsageError(f"the check {name!r} cannot run: {problem}")
    if (step.rehearse or step.land) and not has_proposal:
        raise UsageError(f"phase {step.name} needs an earlier phase with `output: proposal`")
    if step.rehearse:
        config.grant_name(step.rehearse)


def sandbox_refusal(config: Config, steps: Sequence[Step]) -> tuple[Step, DeniedError] | None:
    """Known before any agent is paid for."""
    from sssf.core.sandbox import bubblewrap

    for step in steps:
        try:
            if step.rehearse:
                config.grant(step.rehearse)
                bubblewrap.probe()
        except DeniedError as denial:
            return step, denial
    return None
