"""Which places on this machine are whose. base/system/witness/places.py says what each kind means."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from sssf.core.base.model.entry import is_within, join
from sssf.core.base.policy.boundary import NOISE_FOLDERS
from sssf.core.base.policy.rebuildable import names_of_tool_folders
from sssf.core.base.state_home import home_folder, state_home
from sssf.core.base.system.witness.places import (
    CACHE,
    CHURN,
    OURS,
    PACKAGE_FOLDERS,
    SETTINGS,
    SNAPSHOT,
    TOOLCHAIN,
    TOOLS,
    USERS,
    Places,
)
from sssf.core.store.state import places as checkouts
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.hashing import SMALL

# A path that is not absolute lies in the home folder. Any other name there that begins with a dot is a tool's state.
_TABLE = {
    CACHE: """
        /tmp /var/tmp /dev /proc /sys /run /var/cache /var/log /var/lib/apt /var/lib/docker /var/lib/containers
        .aws/cli .aws/sso .kube/cache .kube/http-cache .cargo/registry .cargo/git .bun/install .conda/pkgs
        .local/share/pnpm/store .m2/repository .ivy2 .nuget/packages .pub-cache .nv .node-gyp .ccache .sccache
        .claude/debug .claude/statsig .claude/shell-snapshots .claude/session-env .codex/tmp .codex/.tmp .codex/log
    """,
    TOOLCHAIN: """
        /usr /lib /lib64 /bin /sbin /nix /snap /var/lib/dpkg /opt/hostedtoolcache /home/linuxbrew
        .rustup .nvm .pyenv .rbenv .asdf .sdkman .volta .fnm .bun .deno .ghcup .opam .pixi .cargo/bin go/pkg go/bin
        .local/lib .local/share/uv .local/share/mise .local/share/pipx .local/pipx .local/share/claude
        .local/share/pnpm .local/share/fnm .vscode-server .cursor-server .vscode/extensions
        miniconda3/pkgs anaconda3/pkgs miniforge3/pkgs micromamba/pkgs micromamba/envs .conda/envs .mamba
    """,
    CHURN: """
        .claude .claude.json .claude.json.backup .claude.json.lock .codex .pi .gemini .local/share/opencode
        .local/state .bash_history .zsh_history .python_history .node_repl_history .lesshst .viminfo .wget-hsts
        .ssh/known_hosts.old .conda/environments.txt .cargo/.global-cache .cargo/.package-cache
        .codex/skills/.system .config/go/telemetry .config/configstore .config/gcloud/logs
    """,
    TOOLS: """
        /etc /usr/local/etc /var snap .ssh/known_hosts .claude/projects .claude/plans .codex/sessions .pi/agent/sessions
    """,
    SETTINGS: """
        .ssh .aws .kube .netrc .npmrc .pypirc .pgpass .my.cnf .git-credentials .password-store .dotfiles .env
        .gnupg/private-keys-v1.d .gnupg/openpgp-revocs.d .gnupg/secring.gpg .gnupg/gpg.conf .local/share/keyrings
        .cargo/config.toml .cargo/credentials.toml .docker/config.json .terraformrc .condarc .m2/settings.xml
        .bashrc .bash_profile .bash_aliases .profile .zshrc .zshenv .zprofile .gitconfig .config/fish/config.fish
        .vimrc .tmux.conf .inputrc .emacs .emacs.d/init.el .config/nvim .config/tmux .config/fish/functions
        .config/gh/hosts.yml .config/git .config/sops .config/rclone .config/systemd/user .config/sssf
        .config/Code/User/settings.json .config/Code/User/keybindings.json .config/Code/User/snippets
        .claude/CLAUDE.md .claude/settings.json .claude/agents .claude/commands .claude/skills .claude/hooks
        .claude/rules .codex/AGENTS.md .codex/config.toml .codex/prompts .codex/rules .agents
        .claude/keybindings.json .claude/output-styles .claude/statusline.sh .claude/statusline-command.sh
        .codex/skills .codex/hooks.json .gemini/GEMINI.md .gemini/commands .gemini/.env
        .gradle/gradle.properties .gradle/init.d .gradle/init.gradle .gem/credentials .yarnrc.yml .config/age
        .terraform.d/credentials.tfrc.json .oh-my-zsh/custom .vim/vimrc .ipython/profile_default/startup
        .bitcoin/wallet.dat .bitcoin/wallets .ethereum/keystore .foundry/keystores .config/solana
        .pi/agent/AGENTS.md .pi/agent/models.json .pi/agent/extensions .pi/agent/prompts .pi/agent/skills
    """,
    USERS: "/var/www /var/lib/docker/volumes /usr/src /run/media",
}
# Where these variables are set, a tool keeps there what it would keep at that path in the home folder.
_RELOCATED = {
    "CLAUDE_CONFIG_DIR": ".claude",
    "CODEX_HOME": ".codex",
    "PI_CODING_AGENT_DIR": ".pi/agent",
    "CARGO_HOME": ".cargo",
    "GRADLE_USER_HOME": ".gradle",
    "GNUPGHOME": ".gnupg",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
_VARIABLES = {
    CACHE: """
        TMPDIR XDG_CACHE_HOME XDG_RUNTIME_DIR PIP_CACHE_DIR UV_CACHE_DIR npm_config_cache GOCACHE CARGO_TARGET_DIR
        CONDA_PKGS_DIRS CCACHE_DIR
    """,
    TOOLCHAIN: "RUSTUP_HOME NVM_DIR PYENV_ROOT GOMODCACHE MAMBA_ROOT_PREFIX UV_PYTHON_INSTALL_DIR UV_TOOL_DIR",
}
# What it takes to bring anything back.
_VITAL = ("store", "authors", "format", "place.json", "snapshots.db", "ledger.db", "trace.db")
_ENVIRONMENTS = {".venv", ".pixi", ".conda", *map(os.fsdecode, PACKAGE_FOLDERS)}


def cache_names() -> frozenset[bytes]:
    return frozenset(map(os.fsencode, {*names_of_tool_folders(), *NOISE_FOLDERS} - _ENVIRONMENTS))


def holds_keys(path: str) -> bool:
    """Whether this is, lies in or contains a place for keys and hand-written settings."""
    places = (place for place, kind in _on_this_machine().items() if kind == SETTINGS)
    return any(is_within(place, path) or is_within(path, place) for place in places)


def _on_this_machine() -> dict[str, str]:
    home = home_folder()
    listed = {path: kind for kind, paths in _TABLE.items() for path in paths.split()}
    kinds = {os.path.join(home, path): kind for path, kind in listed.items()}
    for kind, names in _VARIABLES.items():
        kinds |= dict.fromkeys(filter(None, map(_folder_in, names.split())), kind)
    for name, usual in _RELOCATED.items():
        if folder := _folder_in(name):
            below = {folder + path.removeprefix(usual): kind for path, kind in listed.items() if is_within(path, usual)}
            kinds |= {folder: listed.get(usual.partition("/")[0], TOOLS)} | below
    # People keep these on another disk, or among their dotfiles, behind a link.
    for name in (".cache", ".ssh", ".claude", ".codex"):
        if os.path.islink(link := f"{home}/{name}"):
            below = {path: kind for path, kind in listed.items() if is_within(path, name)} or {name: CACHE}
            kinds |= {os.path.realpath(link) + path.removeprefix(name): kind for path, kind in below.items()}
    return kinds | {os.path.realpath(sys.base_prefix) + "/lib": TOOLCHAIN, home: USERS}


def _folder_in(variable: str) -> str:
    value = os.environ.get(variable, "")
    return os.path.realpath(value) if os.path.isabs(value) else ""


def kinds_before_a_snapshot(root: str, state: Path) -> dict[bytes, str]:
    kinds = _on_this_machine()
    place = checkouts.identify(Path(root))
    shared = checkouts.shared_folder(state, place)
    kinds |= {str(state_home()): CHURN, f"{state_home()}/live": CACHE, f"{state_home()}/worktrees": USERS}
    kinds |= {str(state): CACHE, **{f"{state}/{name}": OURS for name in _VITAL}, f"{state}/store/scratch": CACHE}
    kinds[f"{shared}/trace.db"] = OURS
    kinds |= dict.fromkeys(map(str, (place.main_checkout.root, *checkouts.linked_worktrees(place))), USERS)
    return _by_bytes(kinds)


def kinds_for(root: str, snapshot: Snapshot, state: Path, largest_held: int) -> dict[bytes, str]:
    """The table for a phase. In the work tree, the witness holds only what the snapshot does not."""
    at_home = as_places(_by_bytes(_on_this_machine())) if root == home_folder() else None
    # One that the agent has removed is no longer in git's list.
    kinds = dict.fromkeys(map(os.path.dirname, snapshot.repos[""].worktree_links.values()), USERS)
    kinds |= dict.fromkeys((root, *snapshot.home), SNAPSHOT)
    for dirs in (each.dirs for each in snapshot.repos.values()):
        kinds |= dict.fromkeys((dirs.git_dir, dirs.common_dir), SNAPSHOT)
    for path in (f"{root}/{path}" for path in _not_in_the_store(snapshot, largest_held)):
        kinds[path] = at_home.kind_of(os.fsencode(path)) if at_home else USERS
    return kinds_before_a_snapshot(root, state) | _by_bytes(kinds)


def _by_bytes(kinds: dict[str, str]) -> dict[bytes, str]:
    return {os.fsencode(path): kind for path, kind in kinds.items()}


def as_places(kinds: dict[bytes, str], has_mark: Callable[[bytes], bool] = os.path.exists) -> Places:
    return Places(os.fsencode(home_folder()), kinds, cache_names(), has_mark)


def _not_in_the_store(snapshot: Snapshot, largest_held: int) -> Iterator[str]:
    yield from snapshot.crowded
    for path, folder in snapshot.manifest.items():
        may_have_unread = folder.has_unsure_stats or folder.largest > SMALL or snapshot.in_data(path)
        if folder.largest > largest_held or (may_have_unread and folder.has_unread):
            files = folder.files().items()
            yield from (join(path, n) for n, e in files if e.has_bytes and (not e.oid or e.size > largest_held))
