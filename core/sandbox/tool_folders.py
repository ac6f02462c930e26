"""Where agent CLIs and toolchains keep their own files. The fence lets them write there."""

import os
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass

# At the top of the home folder, Claude Code replaces its state file through a lock and a temporary file.
REPLACED_AT_HOME = (".claude.json", ".claude.json.*", ".claude.lock")
_SCRIPTS = ("*.sh", "*.py", "*.js", "*.mjs", "*.ts")


@dataclass(frozen=True)
class ToolFolder:
    """`variable` can move it from its `usual` place. `settings` match the files in it that could run code unfenced.

    Only what exists can be made read-only, so each of `blanks` is first made with this content; None makes a folder.
    """

    program: str
    usual: str
    variable: str = ""
    settings: tuple[str, ...] = ()
    blanks: Mapping[str, str | None] = field(default_factory=dict)
    # Folders among the settings that hold only state.
    exceptions: tuple[str, ...] = ()

    def place(self, home: Path, env: Mapping[str, str]) -> Path:
        if named := env.get(self.variable):
            return Path(os.path.expanduser(named)).absolute()
        for variable, prefix in (("XDG_DATA_HOME", ".local/share/"), ("XDG_STATE_HOME", ".local/state/")):
            if env.get(variable) and self.usual.startswith(prefix):
                return Path(env[variable], self.usual.removeprefix(prefix)).absolute()
        return home / self.usual


PNPM_STORE = ToolFolder("pnpm", ".local/share/pnpm/store")
TOOL_FOLDERS = (
    ToolFolder(
        "claude",
        ".claude",
        "CLAUDE_CONFIG_DIR",
        ("settings*.json", "CLAUDE.md", "hooks", "commands", "agents", "skills", "plugins", "local", *_SCRIPTS),
        {"settings.json": "{}\n", "plugins": None, "plugins/data": None},
        ("plugins/data",),
    ),
    ToolFolder(
        "codex",
        ".codex",
        "CODEX_HOME",
        ("*config.toml", "hooks.json", "hooks", "AGENTS*.md", "rules", "prompts", "plugins", "packages", *_SCRIPTS),
        {"config.toml": ""},
    ),
    ToolFolder(
        "pi",
        ".pi/agent",
        "PI_CODING_AGENT_DIR",
        ("settings.json", "models.json", "*.md", "extensions", "skills", "prompts", "git", "npm", *_SCRIPTS),
        {"settings.json": "{}\n", "extensions": None},
    ),
    ToolFolder("gemini", ".gemini", "", ("settings.json", "GEMINI.md", "extensions", "commands", "hooks")),
    ToolFolder("opencode", ".local/share/opencode"),
    ToolFolder("opencode", ".local/state/opencode"),
    ToolFolder("claude", ".local/state/claude"),
    ToolFolder("", ".cache", "XDG_CACHE_HOME"),
    ToolFolder("pip", ".cache/pip", "PIP_CACHE_DIR"),
    ToolFolder("uv", ".cache/uv", "UV_CACHE_DIR"),
    ToolFolder("npm", ".npm", "npm_config_cache"),
    ToolFolder("npm", ".npm", "NPM_CONFIG_CACHE"),
    PNPM_STORE,
    ToolFolder("pnpm", ".local/state/pnpm"),
    ToolFolder("yarn", ".yarn/berry"),
    ToolFolder("bun", ".bun/install/cache"),
    ToolFolder("cargo", ".cargo", "CARGO_HOME", ("bin", "config", "config.toml", "env", "env.*", "credentials*")),
    ToolFolder("go", "go/pkg", "GOMODCACHE"),
    ToolFolder("mvn", ".m2/repository"),
    ToolFolder("gradle", ".gradle", "GRADLE_USER_HOME", ("init.d", "init.gradle*", "gradle.properties")),
)
