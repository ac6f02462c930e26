"""What ssh, gpg and the package managers need in order to work among bubblewrap's mounts."""

import glob
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sssf.core.base.text import decode
from sssf.core.sandbox.tool_folders import PNPM_STORE

SSH_CONFIG = Path("/etc/ssh/ssh_config")
# Newer versions of pnpm have a prefix of their own.
_PNPM_STORE_VARIABLES = ("npm_config_store_dir", "pnpm_config_store_dir")


def _read_text(file: Path) -> str:
    try:
        return decode(file.read_bytes())
    except OSError:
        return ""


def included_ssh_configs(config: Path = SSH_CONFIG) -> dict[Path, str]:
    """The files that ssh's config includes, with their content. In a user namespace ssh would refuse root's."""
    found: dict[Path, str] = {}
    waiting = [_read_text(config)]
    while waiting:
        for patterns in re.findall(r"(?im)^\s*include[\s=]+(.+)$", waiting.pop()):
            for file in _matching(config.parent, patterns):
                if file not in found and (text := _read_text(file)):
                    found[file] = text
                    waiting.append(text)
    return found


def _matching(folder: Path, patterns: str) -> Iterator[Path]:
    for pattern in patterns.split():
        yield from (Path(name).resolve() for name in glob.glob(os.path.join(folder, pattern.strip('"'))))


def ssh_config_without_masters(home: Path) -> dict[Path, str]:
    """ssh gives up when it cannot make a ControlMaster's socket in ~/.ssh. It still uses one that is there."""
    file = (home / ".ssh/config").resolve()
    text = _read_text(file)
    if re.search(r"(?im)^\s*(controlmaster|include)\b", text):
        return {file: f"ControlMaster no\n{text}"}
    return {}


def start_gpg_agent(home: Path, env: Mapping[str, str]) -> None:
    """gpg would do these itself, but inside the fence it could make no socket, and not update its trust database."""
    folder = Path(env.get("GNUPGHOME") or home / ".gnupg")
    if not any(folder.glob("private-keys-v1.d/*")):
        return
    commands = [["gpgconf", "--launch", "gpg-agent"], ["gpg", "--batch", "--check-trustdb"]]
    if (folder / "public-keys.d").is_dir():
        commands.append(["gpgconf", "--launch", "keyboxd"])
    for command in commands:
        with suppress(OSError, subprocess.TimeoutExpired):
            quiet = subprocess.DEVNULL
            subprocess.run(command, env=env, stdin=quiet, stdout=quiet, stderr=quiet, timeout=10)


def pnpm_store(home: Path, env: Mapping[str, str]) -> Path:
    if chosen := next(filter(None, map(env.get, _PNPM_STORE_VARIABLES)), None):
        return Path(chosen)
    for settings in (home / ".npmrc", Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pnpm/rc")):
        if named := re.search(r"(?m)^store-dir\s*=\s*(.+?)\s*$", _read_text(settings)):
            return Path(os.path.expanduser(named[1]))
    return Path(env["PNPM_HOME"], "store") if env.get("PNPM_HOME") else PNPM_STORE.place(home, env)


def package_manager_variables(root: Path, home: Path, env: Mapping[str, str]) -> dict[str, str]:
    """No hard link crosses a mount. uv would warn of that, and pnpm would start a second store in the project."""
    variables = {"UV_LINK_MODE": env.get("UV_LINK_MODE", "copy")}
    if uses_pnpm(root):
        variables |= dict.fromkeys(_PNPM_STORE_VARIABLES, str(pnpm_store(home, env)))
    return variables


def uses_pnpm(root: Path) -> bool:
    """Whether the project uses pnpm with the user's store, not a store of its own."""
    if re.search("store-dir|storeDir", _read_text(root / ".npmrc") + _read_text(root / "pnpm-workspace.yaml")):
        return False
    return (root / "pnpm-lock.yaml").exists() or '"pnpm@' in _read_text(root / "package.json")
