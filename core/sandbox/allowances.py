"""What ssh, gpg and the package managers need in order to work among bubblewrap's mounts."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sssf.core.sandbox.tool_folders import PNPM_STORE
from sssf.core.text import decode

SSH_CONFIG = Path("/etc/ssh/ssh_config")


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


def start_gpg_agent(home: Path, env: Mapping[str, str]) -> None:
    """gpg would start its daemons itself, but inside the fence they could not make their sockets."""
    folder = Path(env.get("GNUPGHOME") or home / ".gnupg")
    if not any(folder.glob("private-keys-v1.d/*")) or not shutil.which("gpgconf"):
        return
    daemons = ["gpg-agent", "keyboxd"] if (folder / "public-keys.d").is_dir() else ["gpg-agent"]
    for daemon in daemons:
        with suppress(subprocess.TimeoutExpired):
            quiet = subprocess.DEVNULL
            subprocess.run(["gpgconf", "--launch", daemon], env=env, stdout=quiet, stderr=quiet, timeout=10)


def pnpm_store(home: Path, env: Mapping[str, str]) -> Path:
    for settings in (home / ".npmrc", Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pnpm/rc")):
        if named := re.search(r"(?m)^store-dir\s*=\s*(.+?)\s*$", _text(settings)):
            return Path(os.path.expanduser(named[1]))
    return Path(env["PNPM_HOME"], "store") if env.get("PNPM_HOME") else PNPM_STORE.place(home, env)


def package_manager_variables(root: Path, home: Path, env: Mapping[str, str]) -> dict[str, str]:
    """No hard link crosses a mount. uv would warn of that, and pnpm would start a second store in the project."""
    variables = {"UV_LINK_MODE": "copy"}
    if (root / "pnpm-lock.yaml").exists() or '"pnpm@' in _text(root / "package.json"):
        store = str(pnpm_store(home, env))
        # pnpm 11 reads only the second.
        variables |= {"npm_config_store_dir": store, "pnpm_config_store_dir": store}
    return {name: value for name, value in variables.items() if name not in env}
