"""The typed JSON object that an agent ends its reply with."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator


def _words(command: Any) -> Any:
    if not isinstance(command, str):
        return command
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words = shlex.split(command)
    if list(lexer) != words or {"&&", "||", "|", ";", ">", ">>", "<", "&"} & set(words):
        raise ValueError("a command runs with no shell; give each one by itself, as a list of words")
    return words


class GenericOutput(BaseModel):
    status: Literal["success", "fail"]
    summary: str = ""
    artifacts: list[str] = []
    notes_for_next_agent: str = ""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class PlanOutput(GenericOutput):
    commit_message: str = ""


class BuildOutput(PlanOutput):
    changed_files: list[str] = []


class ProposalOutput(BuildOutput):
    commands: list[Annotated[list[str], BeforeValidator(_words), Field(min_length=1)]] = []


class Finding(BaseModel):
    file: str
    note: str = ""


class ScoutOutput(GenericOutput):
    findings: list[Finding] = []


class Requirement(BaseModel):
    requirement: str
    met: bool
    evidence: str = ""


class ReviewOutput(GenericOutput):
    approved: bool = False
    findings: list[Requirement] = []
    blocking: list[str] = []


class DocumentOutput(PlanOutput):
    document_path: str = ""
    documented_files: list[str] = []


_COMMIT = {"commit_message": "a short imperative subject"}
_FILES = {"changed_files": ["every path that you added, changed or deleted"], **_COMMIT}
# Each output's model, and the example of its own fields that the agent is shown.
OUTPUTS: dict[str, tuple[type[GenericOutput], dict[str, Any]]] = {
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


def contract(output: str) -> str:
    common = {"status": "success or fail", "summary": "one sentence", "artifacts": ["each file that you produced"]}
    example = {**common, "notes_for_next_agent": "", **OUTPUTS[output][1]}
    return f"End your reply with one JSON object of this shape, in a fenced block:\n{json.dumps(example)}"


def _objects(reply: str) -> Iterator[Any]:
    """Each outermost JSON object in the text. Only the end of a very long reply is searched."""
    decoder, text, end = json.JSONDecoder(strict=False), reply[-(1 << 20) :], 0
    for start in [match.start() for match in re.finditer(r'\{\s*"', text)][-5000:]:
        if start >= end:
            try:
                found, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError):
                continue
            yield found


def parse(reply: str, output: str) -> GenericOutput:
    """The last object that has a status, since examples and drafts come before the answer. Raises ValueError."""
    found = [each for each in _objects(reply) if "status" in each]
    if not found:
        raise ValueError('the reply has no valid JSON object with a "status"')
    try:
        return OUTPUTS[output][0].model_validate(found[-1])
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10])
        raise ValueError("; ".join(problems)) from error
