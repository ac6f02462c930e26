"""A user's own themes, keys and choice of theme. They belong to the person, not to a repository."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from sssf.core.base.errors import ConfigError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.config.document import YamlFile
from sssf.tui.actions import ACTIONS, key_name
from sssf.tui.palette import Palette

BUILT_IN = Path(__file__).parent.parent / "themes"


def folder() -> Path:
    return Path(os.environ.get("SSSF_CONFIG_DIR") or platformdirs.user_config_dir("sssf"))


@dataclass
class Preferences:
    """`themes` are only found here. Each is read when it is chosen."""

    themes: dict[str, Path]
    theme: str
    keys: dict[str, tuple[str, ...]]

    @classmethod
    def load(cls) -> "Preferences":
        themes = {path.stem: path for place in (BUILT_IN, folder() / "themes") for path in sorted(place.glob("*.y*ml"))}
        chosen = os.environ.get("SSSF_THEME", "")
        if chosen and chosen not in themes:
            raise ConfigError(f"SSSF_THEME names {chosen!r}, which is no theme. Choose from {', '.join(themes)}.")
        with suppress(OSError, ValueError):
            chosen = chosen or (folder() / "theme").read_text().strip()
        return cls(
            themes,
            chosen if chosen in themes else "dark",
            _keys(min(folder().glob("keys.y*ml"), default=folder() / "keys.yaml")),
        )

    def palette(self, name: str) -> Palette:
        return Palette.read(self.themes[name], BUILT_IN)

    def remember(self, name: str) -> None:
        self.theme = name
        folder().mkdir(parents=True, exist_ok=True)
        (folder() / "theme").write_text(f"{name}\n")


def _keys(path: Path) -> dict[str, tuple[str, ...]]:
    keys = {action.id: action.keys for action in ACTIONS}
    document = YamlFile.read(path) if path.exists() else YamlFile(str(path))
    chosen = document.data or {}
    if not isinstance(chosen, dict):
        raise document.error((), "should have lines such as `revert: x`")
    for name, value in chosen.items():
        if name not in keys:
            raise document.error((name,), f"is not an action. Choose from {', '.join(keys)}.")
        listed = value if isinstance(value, list) else [value]
        if not listed or not all(isinstance(key, str) and key for key in listed):
            raise document.error((name,), "should be a key, or a list of keys")
        try:
            keys[name] = tuple(map(key_name, listed))
        except ValueError as error:
            raise document.error((name,), str(error)) from error
    for action in (action for action in ACTIONS if action.id in chosen):
        for other in ACTIONS:
            shared = set(keys[action.id]) & set(keys[other.id])
            if other is not action and shared and set(action.screens) & set(other.screens):
                raise document.error((action.id,), f"{shared.pop()} is the key of `{other.id}`. Give that one another.")
    return keys
