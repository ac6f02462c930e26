"""A grant under which the project's package manager can change a dependency and run the tests."""

import ipaddress
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.text import decode
from sssf.core.sandbox.blocked import CERTIFICATE_VARIABLES

# The public index serves its files from a second host, and no command of pip's prints that one.
_ASK_PIP = "from pip._internal.models.index import PyPI; print(PyPI.netloc, PyPI.file_storage_domain)"
_LOCKED_HOST = re.compile(rb'\b(?:registry|url) = "https?://(?:[^/"]*@)?([^/"]+)')
_NODE = ("node", "sh", "env", "node_modules/")
# It starts a package's programs through shell scripts.
_PNPM = (*_NODE, "sed", "dirname", "uname")
_PYTHON = ("python", "python3", "sh", ".venv/")
_TTL_SECONDS = 600


@dataclass(frozen=True)
class Manager:
    """A package manager. A file that matches `sign` shows that it is in use, and `variable` sets its index."""

    program: str
    sign: str
    writes: tuple[str, ...]
    helpers: tuple[str, ...]
    variable: str


_MANAGERS = (
    Manager("pnpm", "pnpm-lock.yaml", ("**/package.json", "pnpm-lock.yaml"), _PNPM, "npm_config_registry"),
    Manager("uv", "uv.lock", ("**/pyproject.toml", "uv.lock"), _PYTHON, "UV_DEFAULT_INDEX"),
    Manager("npm", "package.json", ("**/package.json", "package-lock.json"), _NODE, "npm_config_registry"),
    Manager("pip", "requirements*.txt", ("requirements*.txt",), _PYTHON, "PIP_INDEX_URL"),
    Manager("pip", "pyproject.toml", ("pyproject.toml", "*.egg-info/"), _PYTHON, "PIP_INDEX_URL"),
)
# Their lock files would be left behind by a grant for npm or pip.
_OTHER_MANAGERS = {"npm": ("yarn.lock", "bun.lock", "bun.lockb"), "pip": ("poetry.lock", "pdm.lock", "Pipfile.lock")}
_INDEX_VARIABLES = {
    "npm_config_registry": ("npm_config_registry", "NPM_CONFIG_REGISTRY"),
    "UV_DEFAULT_INDEX": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "PIP_INDEX_URL": ("PIP_INDEX_URL",),
}


def _output_of(root: Path, command: Sequence[str]) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        asked = subprocess.run(command, cwd=root, input=b"", capture_output=True, timeout=20)
        return "" if asked.returncode else decode(asked.stdout).strip()
    return ""


def _index_of_uv(root: Path) -> str:
    personal = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml")
    for file in (root / "uv.toml", root / "pyproject.toml", personal):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError), file.open("rb") as stream:
            settings = tomllib.load(stream)
            settings = settings["tool"]["uv"] if file.name == "pyproject.toml" else settings
            defaults = (index["url"] for index in settings.get("index", ()) if index.get("default"))
            return str(next(defaults, "") or settings["index-url"])
    return ""


def _configured_index(manager: Manager, root: Path) -> str:
    if manager.program == "uv":
        return _index_of_uv(root)
    if manager.program == "pip":
        settings = _output_of(root, ["pip" if shutil.which("pip") else "pip3", "config", "list"]).splitlines()
        named = [line.partition("=")[2].strip("'") for line in settings if ".index-url=" in line]
        return named[-1] if named else ""
    return _output_of(root, [manager.program, "config", "get", "registry"])


def _default_hosts(manager: Manager, root: Path) -> list[str]:
    """Where uv or pip downloads from, as the lock file or pip itself says. A rehearsal names any that is missed."""
    if manager.program not in ("uv", "pip"):
        return []
    if manager.program == "uv":
        with suppress(OSError):
            if locked := _LOCKED_HOST.findall((root / manager.sign).read_bytes()):
                return [decode(host) for host in dict.fromkeys(locked)]
    answers = (_output_of(root, [python, "-I", "-c", _ASK_PIP]) for python in (sys.executable, "python3"))
    return next(filter(None, answers), "").split()


def _private_addresses(host: str) -> list[str]:
    """A company's mirror has one, and the proxy goes to such an address only if the grant lists it too."""
    url = urlsplit(f"//{host}")
    try:
        found = socket.getaddrinfo(url.hostname, None, type=socket.SOCK_STREAM)
        port = f":{url.port}" if url.port else ""
    except (OSError, ValueError):
        return []
    addresses = (ipaddress.ip_address(address[0]) for *_, address in found)
    return [f"[{each}]{port}" if each.version == 6 else f"{each}{port}" for each in addresses if not each.is_global]


def _in_use(manager: Manager, root: Path) -> bool:
    others = _OTHER_MANAGERS.get(manager.program, ())
    return any(root.glob(manager.sign)) and not any((root / name).exists() for name in others)


def starter_grant(root: Path) -> dict[str, Any] | None:
    """An entry for `grants` in the config. None for a project with no package manager that is known here."""
    manager = next((manager for manager in _MANAGERS if _in_use(manager, root)), None)
    if not manager:
        return None
    env = [name for name in CERTIFICATE_VARIABLES if os.environ.get(name)]
    variable = next((name for name in _INDEX_VARIABLES[manager.variable] if os.environ.get(name)), None)
    index = os.environ[variable] if variable else _configured_index(manager, root)
    url = urlsplit(index)
    if variable or url.username:
        # A password must not go into the config, so such an index is left to the variable.
        env.append(variable or manager.variable)
    elif index:
        # The sandbox has an empty home, so the user's own settings do not reach it.
        env.append(f"{manager.variable}={index}")
    hosts = [url.netloc.rpartition("@")[2]] if url.hostname else []
    defaults = _default_hosts(manager, root)
    if set(hosts) <= set(defaults):
        hosts = defaults
    return {
        "role": "rehearsal",
        "writable_paths": list(manager.writes),
        "allowed_bins": [manager.program, *manager.helpers],
        "network_egress": list(dict.fromkeys(item for host in hosts for item in (host, *_private_addresses(host)))),
        "env": env,
        "ttl_seconds": _TTL_SECONDS,
    }
