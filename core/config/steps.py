"""The kinds of step that a workflow is made of."""

import re
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    TypeAdapter,
    model_validator,
)
from pydantic_core import core_schema

from sssf.core.config.choices import COMMAND_MARK as COMMAND_MARK
from sssf.core.config.fields import (
    Name,
    Patterns,
    Reference,
    Texts,
    Variables,
    Word,
    as_list,
    lowered,
    template,
)
from sssf.core.config.section import without_blanks

GATES = ("artifacts_exist", "files_non_empty", "json_parses", "diff_matches_claims", "verdict_consistent", "tests_pass")
Output = Literal["generic", "plan", "build", "scout", "review", "document", "proposal"]
Approve = Literal["always", "on_breach"]


def _gate(text: str) -> str:
    if text not in GATES and not re.fullmatch(r"tests_pass\(.+\)", text, re.DOTALL):
        raise ValueError(f"there is no gate {text!r}; choose from {', '.join(GATES)}")
    return text


def _output(value: Any) -> Any:
    return lowered(value).removesuffix("output") if isinstance(value, str) else value


class BaseStep(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: Name
    description: str = ""
    approve: Approve | None = None
    writes: Patterns | None = None
    within: Patterns | None = None
    env: Variables = {}
    if_changed: bool = False

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        return without_blanks(data)

    @classmethod
    def known_keys(cls) -> dict[str, Any]:
        return {name: field.annotation for name, field in cls.model_fields.items()}

    @property
    def agents(self) -> list[str]:
        """The agents that it names, to do the work or to fix it."""
        return [name for key in ("agent", "fix") if (name := getattr(self, key, ""))]


class JudgingStep(BaseStep):
    """A step whose complaint can go to the agent `fix`, for up to `rounds` fixes."""

    prompt: str | None = None
    fix: Reference = ""
    rounds: int = Field(default=3, ge=0, le=20)


class AgentStep(JudgingStep):
    agent: Reference
    model: str = ""
    thinking: Word = ""
    output: Annotated[Output | None, BeforeValidator(_output)] = None
    gates: Annotated[tuple[Annotated[str, AfterValidator(_gate)], ...], BeforeValidator(as_list)] = ()
    retries: int = Field(default=0, ge=0, le=20)
    outbox: bool = False
    observer: bool = False
    fresh: bool = False

    @model_validator(mode="after")
    def _only_a_review_is_fixed(self) -> Self:
        if self.fix and self.output != "review":
            raise ValueError(_MISPLACED_FIX.format(self.name))
        return self

    @property
    def has_shell(self) -> bool:
        return not self.observer and self.output != "proposal"


class CheckStep(JudgingStep):
    check: Texts
    expect_failure: bool = False


class CommitStep(BaseStep):
    commit: bool = True


class ChangesStep(BaseStep):
    changes: bool = True
    since: Reference = ""


class RehearseStep(JudgingStep):
    rehearse: str
    # Unless it says, the check `test`, if there is one.
    checks: Texts | None = None


class LandStep(BaseStep):
    land: bool = True


Step = AgentStep | CheckStep | CommitStep | ChangesStep | RehearseStep | LandStep
_KINDS: dict[str, type[Step]] = {
    "agent": AgentStep,
    "check": CheckStep,
    "commit": CommitStep,
    "changes": ChangesStep,
    "rehearse": RehearseStep,
    "land": LandStep,
}
_MISPLACED_FIX = "phase {} has `fix`, which goes with `check`, `rehearse` or `output: review`"


def kind_of(step: Step) -> str:
    return next(kind for kind, model in _KINDS.items() if isinstance(step, model))


def _step(data: Any) -> Step:
    if not isinstance(data, dict):
        raise ValueError("should be a mapping of `key: value` lines")

    def has(key: str) -> bool:
        is_switch = key in ("commit", "changes", "land", "outbox", "observer")
        return bool(data.get(key)) and not (is_switch and lowered(data[key]) in ("false", "no", "off", "0", "f", "n"))

    name = data.get("name", "")
    kinds = [kind for kind in _KINDS if has(kind)]
    if len(kinds) != 1:
        raise ValueError(f"phase {name} needs exactly one of {', '.join(_KINDS)}")
    if has("fix") and not any(map(has, ("agent", "check", "rehearse"))):
        raise ValueError(_MISPLACED_FIX.format(name))
    if not has("agent") and any(map(has, ("outbox", "gates", "output", "observer"))):
        raise ValueError(f"phase {name} has outbox, gates, output or observer, which go with `agent`")
    for key, kind in (("fresh", "agent"), ("expect_failure", "check"), ("since", "changes"), ("checks", "rehearse")):
        if key in data and kinds != [kind]:
            raise ValueError(f"phase {name} has `{key}`, which goes with `{kind}`")
    if "within" in data and kinds[0] in ("rehearse", "land"):
        raise ValueError(f"phase {name} has `within`, but its grant says what it may write")
    if has("prompt") and not has("agent") and not has("fix"):
        raise ValueError(f"phase {name} has `prompt`, which goes with `agent` or `fix`")
    return _KINDS[kinds[0]].model_validate(data)


def _typed_step(data: Any) -> Step:
    """In a config, a step's prompt is a template. From Python it is plain text."""
    step = _step(data)
    if isinstance(step, JudgingStep) and step.prompt:
        template(step.prompt, holds_the_request=True)
    return step


def _read_by(function: Any) -> GetPydanticSchema:
    """Validate with this function. Most commands would build the annotation's own schema and never use it."""
    return GetPydanticSchema(lambda annotation, handler: core_schema.no_info_plain_validator_function(function))


@cache
def _steps() -> TypeAdapter[tuple[Step, ...]]:
    return TypeAdapter(tuple[Annotated[Step, _read_by(_typed_step)], ...])


def read_workflow(data: Any) -> tuple[Step, ...] | str:
    if isinstance(data, str) and data.endswith(".py"):
        return data
    if not isinstance(data, list) or not data:
        raise ValueError("should be a list of steps, or the path of a .py file")
    return _steps().validate_python(data)
