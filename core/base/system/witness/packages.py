"""Which packages an environment has, for Python and Node."""

import os

from .places import PACKAGE_FOLDERS

_LONGEST_MANIFEST = 1 << 16
_MARKS = [b"/%s/" % name for name in PACKAGE_FOLDERS]


def environment_of(place: bytes) -> bytes:
    """The outermost folder of packages that this place is or lies in."""
    below = place + b"/"
    ends = [start + len(mark) - 1 for mark in _MARKS if (start := below.find(mark)) >= 0]
    return place[: min(ends, default=0)]


def package_of(place: bytes) -> bytes:
    """The name under which a file is installed. Empty for an installer's own records."""
    names = place.split(b"/")
    inner = names[max(depth for depth, name in enumerate(names, 1) if name in PACKAGE_FOLDERS) :]
    if not inner or inner[0].startswith(b".") or inner[0].endswith((b".dist-info", b".egg-info", b".pth")):
        return b""
    return b"/".join(inner[:2]) if inner[0].startswith(b"@") else inner[0].removesuffix(b".py")


def installed(environment: bytes) -> dict[str, str]:
    """Each package's version, by its name."""
    names = _listing(environment)
    if not environment.endswith(b"/node_modules"):
        records = (name.removesuffix(b".dist-info") for name in names if name.endswith(b".dist-info"))
        # pip gives a name with a tilde to what it is about to remove.
        parts = (record.partition(b"-") for record in records if not record.startswith(b"~"))
        return {os.fsdecode(name).lower(): os.fsdecode(version) for name, _, version in parts}
    scopes = [name for name in names if name.startswith(b"@")]
    names += [scope + b"/" + name for scope in scopes for name in _listing(environment + b"/" + scope)]
    versions = {name: _node_version(environment + b"/" + name) for name in names}
    return {os.fsdecode(name): os.fsdecode(version) for name, version in versions.items() if version}


def _listing(folder: bytes) -> list[bytes]:
    try:
        return [name for name in os.listdir(folder) if not name.startswith(b".")]
    except OSError:
        return []


def _node_version(package: bytes) -> bytes:
    """Found without a JSON parser, which would cost each command its import and each manifest a full read."""
    try:
        descriptor = os.open(package + b"/package.json", os.O_RDONLY | os.O_NONBLOCK)
        try:
            manifest = os.read(descriptor, _LONGEST_MANIFEST)
        finally:
            os.close(descriptor)
    except OSError:
        return b""
    for rest in manifest.split(b'"version"')[1:]:
        version = rest.partition(b'"')[2].partition(b'"')[0]
        if version[:1].isdigit():
            return version
    return b""
