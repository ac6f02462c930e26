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


def _text(file: Path) -> str:
    try:
        return decode(file.read_bytes())
    except OSError:
        return ""


def included_ssh_configs(config: Path = SSH_CONFIG) -> dict[Path, str]:
    """Each with its content. In a user namespace root's files look like nobody's, and ssh refuses to include them."""
    found: dict[Path, str] = {}
    waiting = [_text(config)]
    while waiting:
        for patterns in re.findall(r"(?im)^\s*include[\s=]+(.+)$", waiting.pop()):
            for file in _matching(config.parent, patterns):
                if file not in found and (text := _text(file)):
                    found[file] = text
                    waiting.append(text)
    return found


def _matching(folder: Path, patterns: str) -> Iterator[Path]:
    for pattern in patterns.split():
        yield from (Path(name).resolve() for name in glob.glob(os.path.join(folder, pattern.strip('"'))))


def ssh_config_without_masters(home: Path) -> dict[Path, str]:
    """ssh gives up when it cannot make a ControlMaster's socket in ~/.ssh. It still uses one that is there."""
    file = (home / ".ssh/config").resolve()
    text = _text(file)
    if re.search(r"(?im)^\s*(controlmaster|include)\b", text):
        return {file: f"ControlMaster no\n{text}"}
    return {}


def ready_gpg(home: Path, env: Mapping[str, str]) -> None:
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
        if named := re.search(r"(?m)^store-dir\s*=\s*(.+?)\s*$", _text(settings)):
            return Path(os.path.expanduser(named[1]))
    return Path(env["PNPM_HOME"], "store") if env.get("PNPM_HOME") else PNPM_STORE.place(home, env)


def package_manager_variables(root: Path, home: Path, env: Mapping[str, str]) -> dict[str, str]:
    """No hard link crosses a mount. uv would warn of that, and pnpm would start a second store in the project."""
    variables = {"UV_LINK_MODE": env.get("UV_LINK_MODE", "copy")}
    if uses_pnpm(root):
        variables |= dict.fromkeys(_PNPM_STORE_VARIABLES, str(pnpm_store(home, env)))
    return variables


def uses_pnpm(root: Path) -> bool:
    """With the user's store, and not one that the project names."""
    if re.search("store-dir|storeDir", _text(root / ".npmrc") + _text(root / "pnpm-workspace.yaml")):
        return False
    return (root / "pnpm-lock.yaml").exists() or '"pnpm@' in _text(root / "package.json")
