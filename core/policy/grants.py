"""Grants, and the one function that authorizes a request under them."""

from dataclasses import dataclass
from enum import StrEnum

from sssf.core.errors import Denial, DeniedError
from sssf.core.policy.patterns import PatternSet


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

    def __post_init__(self) -> None:
        if self.role is Role.OBSERVER and (self.writable_paths or self.network_egress):
            right = "writable_paths" if self.writable_paths else "network_egress"
            raise DeniedError(Denial.OBSERVER_WITH_TEETH, f"grant {self.name} is an observer, but it has {right}")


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
        raise DeniedError(Denial.GRANT_STALE, f"{name} ran out after {grant.ttl_seconds:g} s")
    if (actor := request.lands_as) is not None:
        if grant.role is not Role.COMMITTER:
            raise DeniedError(Denial.ACTOR_BLOCKED, f"{name} is not a committer's grant")
        if actor.casefold() not in map(str.casefold, committers):
            listed = ", ".join(committers) or "nobody"
            raise DeniedError(Denial.ACTOR_BLOCKED, f"{actor} is not in committers, which names {listed}")
    if request.folder and not PatternSet(grant.readable_paths + grant.writable_paths).reaches(request.folder):
        raise DeniedError(Denial.PATH_BLOCKED, f"the folder {request.folder} is outside the readable_paths of {name}")
    writable = PatternSet(grant.writable_paths)
    if blocked := [path for path in request.writes if not writable.matches(path)]:
        raise DeniedError(Denial.PATH_BLOCKED, f"{', '.join(blocked)}: outside the writable_paths of {name}")
    if request.program and request.program not in grant.allowed_bins:
        raise DeniedError(Denial.BINARY_BLOCKED, f"{request.program} is not in the allowed_bins of {name}")
    if request.host:
        host = f"[{request.host}]" if ":" in request.host else request.host.lower().rstrip(".")
        spellings = {f"{host}:{request.port}", *([host] if request.port in (80, 443) else [])}
        if spellings.isdisjoint(map(str.lower, grant.network_egress)):
            raise DeniedError(Denial.EGRESS_BLOCKED, f"{host}:{request.port} is not in the network_egress of {name}")
