"""Packages are installed in a copy and thrown away with it, so a lock file lands without them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

_INSTALL = {
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install",
    "yarn.lock": "yarn install",
    "bun.lock*": "bun install",
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "pdm.lock": "pdm sync",
    "Pipfile.lock": "pipenv sync",
    "requirements*.txt": "pip install -r {name}",
    "requirements*.lock": "pip install -r {name}",
    "Gemfile.lock": "bundle install",
    "composer.lock": "composer install",
}


def stale_packages(paths: Iterable[str]) -> list[str]:
    """A warning for each lock file among the paths that have landed."""
    warnings = []
    for path in paths:
        folder, _, name = path.rpartition("/")
        if command := next((text for pattern, text in _INSTALL.items() if fnmatchcase(name, pattern)), None):
            where = f" in {folder}/" if folder else ""
            advice = f"Run `{command.format(name=name)}`{where}."
            warnings.append(f"{path} has changed, so the installed packages are stale. {advice}")
    return warnings
