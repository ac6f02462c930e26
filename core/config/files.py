"""Finding a repository's config, and reading the text files that people write. It loads no YAML parser."""

import os
import re
from pathlib import Path

from sssf.core.base.errors import ConfigError, UsageError
from sssf.core.base.lazy_regex import regex

PLACES = tuple(
    f"{folder}sssf.config.{extension}" for folder in ("", "adws/adw_sssf_config/") for extension in ("yaml", "yml")
)
SSSF_PROTECTED = ("adws/adw_modules/", "adws/adw_sssf_config/", "adws/adw_*.py")
LARGEST_TEXT = 8 << 20
_MISNAMED = regex(r"\.?sssf([._-]conf(ig)?)?\.(ya?ml|json|toml)(\.txt|\.ya?ml)?|sssf\.config", re.IGNORECASE)
_MIRROR_KEYS = (b"observability", b"trace_db")


def existing_configs(root: Path) -> list[Path]:
    return [root / place for place in PLACES if os.path.lexists(root / place)]


def find_config(root: Path) -> Path | None:
    """Refuses a file that seems meant as the config and would not be read."""
    if not (found := existing_configs(root)):
        if misnamed := next(filter(_MISNAMED.fullmatch, sorted(os.listdir(root))), None):
            raise ConfigError(f"{misnamed} is not read, so its protections would not apply. Rename it to {PLACES[0]}")
        return None
    if found[1:] and found[0].parent == found[1].parent:
        raise ConfigError(f"there are two configs, {found[0].name} and {found[1].name}. Keep one.")
    return found[0]


def may_name_a_mirror(root: Path) -> bool:
    """Whether the config must be read to learn if it names a database in SSSF's format."""
    if not (found := existing_configs(root)) or not found[0].is_file():
        return False
    with found[0].open("rb") as file:
        # In UTF-16, a NUL stands beside each of these letters.
        text = file.read(1 << 20).replace(b"\0", b"")
    return any(key in text for key in _MIRROR_KEYS)


def read_text(path: Path, name: str) -> str:
    """A request, a prompt or a list of patterns. `name` is what an error calls the file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_TEXT + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    if len(text) > LARGEST_TEXT:
        raise UsageError(f"{name} is larger than the limit of {LARGEST_TEXT >> 20} MiB")
    return text


def request_from(typed: str) -> str:
    """The text of the file that this names, or else the text itself. The name of a missing file is refused."""
    path = Path("/dev/stdin" if typed == "-" else os.path.expanduser(typed.strip()))
    if os.path.exists(path) and not os.path.isdir(path):
        if not (text := read_text(path, f"the request in {typed}")).strip():
            raise UsageError(f"the request in {typed} is empty")
        return text
    if re.search(r"\n|://", typed) or len(typed) > 255 or not re.search(r"\.[A-Za-z]{1,8}$", path.name):
        return typed
    import difflib

    names = os.listdir(path.parent) if os.path.isdir(path.parent) else []
    alike = [name for name in names if len(name.split()) == len(path.name.split())]
    near = difflib.get_close_matches(path.name, alike, 1, 0.8)
    is_a_name = len(typed.split()) == 1 and path.suffix.lower() in (".md", ".markdown", ".txt", ".rst", ".prompt")
    if near or is_a_name:
        advice = f"Did you mean {path.parent / near[0]}?" if near else "To ask for that file, say so in a sentence."
        raise UsageError(f"there is no file {typed} to take the request from. {advice}")
    return typed
