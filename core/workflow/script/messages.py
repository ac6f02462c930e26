"""What a workflow file's process and its run say to each other, beside the calls and their answers."""

from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.workflow.calls import Fields


@dataclass(frozen=True)
class Loaded:
    """The workflow's file, and those that it has imported from its own folder."""

    files: tuple[Path, ...]


@dataclass(frozen=True)
class Parse:
    reply: Fields


@dataclass(frozen=True)
class AskGate:
    gate: int
    reply: Fields


@dataclass(frozen=True)
class CallRefused:
    """The call was a mistake, which the workflow raises at the line that made it."""

    reason: str


@dataclass(frozen=True)
class Fail:
    reason: str
    redo: str | None


@dataclass(frozen=True)
class AskPerson:
    reason: str


@dataclass(frozen=True)
class Finished:
    """`failure` is that of a phase, which the workflow did not catch."""

    failure: str = ""


@dataclass(frozen=True)
class Crashed:
    """The workflow's own exception, with its file and line."""

    text: str
