"""What an agent is told."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sssf.core.base.errors import UsageError
from sssf.core.config.loading import Config, starter_agents
from sssf.core.config.model import Agent

_VARIABLE = re.compile(r"\{\{(prompt|previous_envelope|context_handoff_dir)\}\}")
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
        def read(name: str) -> str:
            try:
                return config.place(name).read_text(encoding="utf-8-sig")
            except OSError as error:
                raise UsageError(f"cannot read the prompt file {name}: {error.strerror}") from error
            except UnicodeDecodeError as error:
                raise UsageError(f"the prompt file {name} is not UTF-8 text") from error

        files = agent.prompt_engineering
        starter = next((each.system_prompt for each in starter_agents() if each.name == agent.name), "")
        system = read(files.system) if files.system else agent.system_prompt or starter
        return cls(system.strip(), read(files.user) if files.user else "")

    def render(self, request: str, envelope: dict[str, Any] | None, handoff: str) -> tuple[str, str]:
        user = self.user or (_USUAL_REQUEST if envelope or self.system else "{{prompt}}")
        return fill(self.system, request, envelope, handoff), fill(user, request, envelope, handoff)


def fill(template: str, request: str, envelope: dict[str, Any] | None, handoff: str) -> str:
    """In one pass, so that a request which holds a variable's name stays as it was typed."""
    previous = json.dumps(envelope, indent=2, ensure_ascii=False) if envelope else "(none)"
    values = {"prompt": request, "previous_envelope": previous, "context_handoff_dir": handoff}
    return _VARIABLE.sub(lambda variable: values[variable[1]], template)


def correction(problems: Iterable[str]) -> str:
    listed = "\n".join(f"- {problem}" for problem in problems)
    return f"Your last reply was not accepted:\n{listed}\n\nPut that right, and reply again."
