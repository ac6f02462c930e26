"""The typed JSON object that an agent ends its reply with."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator


def _words(command: Any) -> Any:
    if not isinstance(command, str):
        return command
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    words = shlex.split(command)
    if list(lexer) != words or {"&&", "||", "|", ";", ">", ">>", "<", "&"} & set(words):
        raise ValueError("a command runs with no shell; give each one by itself, as a list of words")
    return words


class Envelope(BaseModel):
    """Subclass it to ask an agent for fields of your own."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    status: Literal["success", "fail"]
    summary: str = ""
    artifacts: list[str] = []
    notes_for_next_agent: str = ""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class GenericOutput(Envelope):
    pass


class PlanOutput(Envelope):
    commit_message: str = ""


class BuildOutput(PlanOutput):
    changed_files: list[str] = []


class ProposalOutput(BuildOutput):
    commands: list[Annotated[list[str], BeforeValidator(_words), Field(min_length=1)]] = []


class Finding(BaseModel):
    file: str
    note: str = ""


class ScoutOutput(Envelope):
    findings: list[Finding] = []


class Requirement(BaseModel):
    requirement: str
    met: bool
    evidence: str = ""


class ReviewOutput(Envelope):
    approved: bool = False
    findings: list[Requirement] = []
    blocking: list[str] = []

    @property
    def objections(self) -> list[str]:
        return self.blocking + [finding.requirement for finding in self.findings if not finding.met]

    @property
    def complaint(self) -> str:
        """Empty for an approval."""
        if self.approved:
            return ""
        return "; ".join(self.objections) or self.summary or "the reviewer did not approve"


class DocumentOutput(PlanOutput):
    document_path: str = ""
    documented_files: list[str] = []


_COMMIT = {"commit_message": "a short imperative subject"}
_FILES = {"changed_files": ["every path that you added, changed or deleted"], **_COMMIT}
# Each output's model, and the example of its own fields that the agent is shown.
OUTPUTS: dict[str, tuple[type[Envelope], dict[str, Any]]] = {
    "generic": (GenericOutput, {}),
    "plan": (PlanOutput, _COMMIT),
    "build": (BuildOutput, _FILES),
    "proposal": (ProposalOutput, {**_FILES, "commands": [["program", "argument"]]}),
    "scout": (ScoutOutput, {"findings": [{"file": "path", "note": "why it matters"}]}),
    "review": (
        ReviewOutput,
        {
            "approved": False,
            "findings": [{"requirement": "", "met": False, "evidence": ""}],
            "blocking": ["what to fix"],
        },
    ),
    "document": (DocumentOutput, {"document_path": "path", "documented_files": ["path"], **_COMMIT}),
}


def model_of(output: str | None) -> type[Envelope]:
    return OUTPUTS[output or "generic"][0]


def kind_of(model: type[Envelope]) -> str:
    """The built-in output that a class is, or is nearest to."""
    kinds = {known: kind for kind, (known, _) in OUTPUTS.items()}
    return next((kinds[base] for base in model.__mro__ if base in kinds), "generic")


def contract(model: type[Envelope]) -> str:
    base, fields = OUTPUTS[kind_of(model)]
    common = {"status": "success or fail", "summary": "one sentence", "artifacts": ["each file that you produced"]}
    example = {**common, "notes_for_next_agent": "", **fields}
    text = f"End your reply with one JSON object of this shape, in a fenced block:\n{json.dumps(example)}"
    if model is base:
        return text
    schema = model.model_json_schema()
    inherited = base.model_json_schema()["properties"]
    own = {name: field for name, field in schema["properties"].items() if field != inherited.get(name)}
    further = {"properties": own, "required": [name for name in schema.get("required", ()) if name in own]}
    if "$defs" in schema:
        further["$defs"] = schema["$defs"]
    return f"{text}\nThe same object also has these fields, given as JSON Schema:\n{json.dumps(further)}"


def _objects(reply: str) -> Iterator[Any]:
    """Each outermost JSON object in the text. Only the end of a very long reply is searched."""
    decoder = json.JSONDecoder(strict=False)
    text = reply[-(1 << 20) :]
    end = 0
    for start in [match.start() for match in re.finditer(r'\{\s*"', text)][-5000:]:
        if start >= end:
            try:
                found, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError):
                continue
            yield found


def find_in(reply: str) -> dict[str, Any] | None:
    """The last object that has a status, since examples and drafts come before the answer."""
    found = [each for each in _objects(reply) if "status" in each]
    return found[-1] if found else None


def problems_in(error: ValidationError) -> str:
    problems = []
    for each in error.errors()[:10]:
        place = ".".join(map(str, each["loc"]))
        message = each["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
