"""What an agent is told."""

import json
from collections.abc import Iterable
from typing import Any

from sssf.core.base.errors import UsageError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.config.fields import VARIABLE, template
from sssf.core.config.files import read_text
from sssf.core.config.loading import Config, starter_agents
from sssf.core.config.model import Agent

_USUAL_REQUEST = """{{prompt}}

The previous phase reported:
{{previous_envelope}}

The hand-off folder, which every phase of this run may read and write, is {{context_handoff_dir}}"""


@dataclass(frozen=True)
class Templates:
    system: str
    user: str

    @classmethod
    def of(cls, config: Config, agent: Agent) -> "Templates":
        def read(name: str, holds_the_request: bool = False) -> str:
            try:
                return template(read_text(config.place(name), f"the prompt file {name}"), holds_the_request)
            except ValueError as error:
                raise UsageError(f"{name}: {error}") from error

        files = agent.prompt_engineering
        starter = next((each.system_prompt for each in starter_agents() if each.name == agent.name), "")
        system = read(files.system) if files.system else agent.system_prompt or starter
        return cls(system.strip(), read(files.user, holds_the_request=True) if files.user else "")

    @property
    def omits_the_request(self) -> bool:
        return bool(self.user) and "prompt" not in map(str.lower, VARIABLE.findall(self.system + self.user))

    def render(self, request: str, envelope: dict[str, Any] | None, handoff: str) -> tuple[str, str]:
        user = self.user or (_USUAL_REQUEST if envelope or self.system else "{{prompt}}")
        return fill(self.system, request, envelope, handoff), fill(user, request, envelope, handoff)


def fill(text: str, request: str, envelope: dict[str, Any] | None, handoff: str) -> str:
    """In one pass, so that a request which holds a variable's name stays as it was typed."""
    previous = json.dumps(envelope, indent=2, ensure_ascii=False) if envelope else "(none)"
    values = {"prompt": request, "previous_envelope": previous, "context_handoff_dir": handoff}
    return VARIABLE.sub(lambda variable: values[variable[1].lower()], text)


def correction(problems: Iterable[str]) -> str:
    listed = "\n".join(f"- {problem}" for problem in problems)
    return f"Your last reply was not accepted:\n{listed}\n\nPut that right, and reply again."
