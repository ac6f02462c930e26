"""Grants, and the one function that authorizes a request under them."""

import json
from collections.abc import Iterable
from enum import StrEnum

from sssf.core.base.errors import Denial, DeniedError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.patterns import PatternSet

_MOST_NAMED = 20


class Role(StrEnum):
    OBSERVER = "observer"
    REHEARSAL = "rehearsal"
    COMMITTER = "committer"


@dataclass(frozen=True)
class Grant:
    name: str
    role: Role
    readable_paths: tuple[str, ...] = (".",)
    writable_paths: tuple[str, ...] = ()
    allowed_bins: tuple[str, ...] = ()
    network_egress: tuple[str, ...] = ()
    ttl_seconds: float = 120
    env: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.role is Role.OBSERVER and (self.writable_paths or self.network_egress):
            right = "writable_paths" if self.writable_paths else "network_egress"
            raise DeniedError(Denial.OBSERVER_WITH_TEETH, f"grant {self.name} is an observer, but it has {right}")

    def line_allowing(self, right: str, more: Iterable[str]) -> str:
        """Advice that ends a refusal: the grant's line for this right, as it would have to be."""
        items = json.dumps(list(dict.fromkeys([*getattr(self, right), *more])), ensure_ascii=False)
        return f"To allow it, give grant {self.name} the line `{right}: {items}`"


@dataclass(frozen=True)
class Request:
    """What is asked for, `age` seconds after the grant was issued. Leave out what does not apply."""

    age: float = 0
    folder: str = ""
    writes: tuple[str, ...] = ()
    program: str = ""
    host: str = ""
    port: int = 443
    lands_as: str | None = None


def authorize(grant: Grant, request: Request, committers: tuple[str, ...] = ()) -> None:
    """Raises the first refusal."""
    name = f"grant {grant.name}"
    if request.age >= grant.ttl_seconds:
        advice = f"For more time, give it the line `ttl_seconds: {max(grant.ttl_seconds * 5, 120):g}`"
        raise DeniedError(Denial.GRANT_STALE, f"{name} ran out after {grant.ttl_seconds:g} s. {advice}")
    if (actor := request.lands_as) is not None:
        if grant.role is not Role.COMMITTER:
            raise DeniedError(Denial.ACTOR_BLOCKED, f"{name} is not a committer's grant")
        if actor.casefold() not in map(str.casefold, committers):
            listed = ", ".join(committers) or "nobody"
            raise DeniedError(Denial.ACTOR_BLOCKED, f"{actor} is not in committers, which names {listed}")
    if request.folder and not PatternSet(grant.readable_paths + grant.writable_paths).reaches(request.folder):
        problem = f"the folder {request.folder} is outside the readable_paths of {name}"
        advice = grant.line_allowing("readable_paths", [f"{request.folder}/"])
        raise DeniedError(Denial.PATH_BLOCKED, f"{problem}. {advice}")
    writable = PatternSet(grant.writable_paths)
    if blocked := [path for path in request.writes if not writable.matches(path)]:
        problem = f"{', '.join(blocked[:_MOST_NAMED])}: outside the writable_paths of {name}"
        advice = grant.line_allowing("writable_paths", blocked[:_MOST_NAMED])
        raise DeniedError(Denial.PATH_BLOCKED, f"{problem}. {advice}")
    if request.program and request.program not in grant.allowed_bins:
        problem = f"{request.program} is not in the allowed_bins of {name}"
        advice = grant.line_allowing("allowed_bins", [request.program])
        raise DeniedError(Denial.BINARY_BLOCKED, f"{problem}. {advice}")
    if request.host:
        _authorize_host(grant, request.host, request.port)


def _authorize_host(grant: Grant, host: str, port: int) -> None:
    host = f"[{host}]" if ":" in host else host.lower().rstrip(".")
    spellings = [host, f"{host}:{port}"] if port in (80, 443) else [f"{host}:{port}"]
    if set(spellings).isdisjoint(map(str.lower, grant.network_egress)):
        problem = f"{host}:{port} is not in the network_egress of grant {grant.name}"
        advice = grant.line_allowing("network_egress", [spellings[0]])
        raise DeniedError(Denial.EGRESS_BLOCKED, f"{problem}. {advice}")
