"""The typed JSON object that an agent ends its reply with."""

import json
import re
import shlex
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

LONGEST = 1 << 20
MOST_OBJECTS = 5000
_GOES_ON = re.compile(r"\s*[,\]}]")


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


def find_in(reply: str) -> dict[str, Any] | str:
    """The last outermost JSON object that has a status, since drafts come before the answer; or why there is none."""
    decoder = json.JSONDecoder(strict=False)
    text = reply[-LONGEST:]
    starts = [match.start() for match in re.finditer(r'\{\s*+"', text)]
    is_cut = len(reply) > LONGEST or len(starts) > MOST_OBJECTS
    envelope = None
    end = 0
    for start in starts[-MOST_OBJECTS:]:
        if start >= end:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(text, start)
                # Where the envelope's start was cut off, an object within it must not pass for it.
                if "status" in found and not (is_cut and _GOES_ON.match(text, end)):
                    envelope = found
    if envelope is None and is_cut:
        limit = f"{LONGEST >> 20} MiB and {MOST_OBJECTS:,} objects"
        return f"the envelope is missing or over the limit of {limit}. Put long content in a file"
    return envelope or 'the reply has no valid JSON object with a "status"'


def problems_in(error: ValidationError) -> str:
    problems = []
    for each in error.errors()[:10]:
        place = ".".join(map(str, each["loc"]))
        message = each["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
