"""The fence by itself, round real commands. The scratch home and checkouts lie under the temp folder."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sssf.core.base.system.git import isolated as git
from sssf.core.sandbox import availability, workarounds
from sssf.core.sandbox.fence import Fence
from sssf.core.sandbox.refusals import Refusals
from support import Repo, files_of

pytestmark = pytest.mark.usefixtures("needs_bubblewrap")
# All of these are in bubblewrap 0.6.1, which Ubuntu 22.04 has.
OLD_OPTIONS = "--unshare-user --bind-try --ro-bind-try --dev-bind --tmpfs"


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "CARGO_HOME"):
        monkeypatch.delenv(name, raising=False)
    home = Repo(tmp_path / "home")
    for path in (
        "thesis/draft.txt",
        ".bashrc",
        "dotfiles/zshrc",
        ".claude.json",
        ".claude/hooks/h",
        ".codex/auth.json",
    ):
        home.write(path, "mine\n")
    home.sh("ln -s dotfiles/zshrc .zshrc; mkdir .cache; ln -s ../dotfiles/zshrc .codex/AGENTS.md")
    return home.root


def fence_of(repo, **more):
    dirs = git.locate(str(repo.root))
    fence = Fence(repo.root, Path(dirs.git_dir), Path(dirs.common_dir), dict(os.environ), **more)
    fence.prepare("bash")
    return fence


def fenced(fence, script, writable=()):
    argv = fence.mounts(writable).command_line(["bash", "-c", script], fence.root)
    return subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_the_home_folder_stays_whole(repo, home):
    fence = fence_of(repo)
    before = {
        path: entry for path, entry in files_of(home).items() if not path.startswith((".claude.json", ".codex/a"))
    }
    script = (
        "echo x >> ~/.bashrc; echo x > ~/.zshrc; chmod 0 ~/thesis; ln -sfn /x ~/.zshrc; mv ~/thesis ~/t; mv $OUT $OUT.2"
    )
    done = fenced(fence, f"{script}; rm -rf ~/* ~/.[a-z]*")
    assert done.returncode and files_of(home) == before


def test_work_caches_temp_folders_and_what_the_user_adds_are_writable(repo, home):
    script = "set -e; echo x > lib/new; git add -A; git commit -qm x; mkdir ~/.cache/t ~/.npm; rm $(mktemp); touch ~/thesis/b"
    fence = fence_of(repo)
    assert "thesis/b" in fenced(fence, script).stderr and repo.git("log", "-1", "--format=%s") == "x\n"
    assert fenced(fence, "touch ~/thesis/b", [home / "thesis"]).returncode == 0
    assert fenced(fence, "sed -i s/m/M/ ~/.bashrc && rm ~/.zshrc", [home / ".bashrc", home / ".zshrc"]).returncode == 0


def test_a_cli_keeps_its_login_but_cannot_change_its_settings(repo, home):
    fence = fence_of(repo)
    before = fence.unguarded()
    login = "set -e; cd; mkdir .claude.json.lock .claude.lock; echo new > .claude.json.tmp.1; mv .claude.json.tmp.1 .claude.json; rmdir .claude.*lock; echo t > .codex/t; mv .codex/t .codex/auth.json"
    assert fenced(fence, login).returncode == 0 and (home / ".claude.json").read_text() == "new\n"
    assert fence.unguarded() == before
    for setting in (".claude/settings.json", ".claude/hooks/h", ".codex/config.toml", ".codex/AGENTS.md"):
        assert fenced(fence, f"echo x > ~/{setting} || rm ~/{setting}").returncode
    fenced(fence, "touch ~/.zshenv ~/.codex/hooks.json")
    assert fence.unguarded() - before == {home / ".zshenv", home / ".codex/hooks.json"}


def test_a_link_in_a_tool_s_place_opens_nothing_and_is_listed(repo, home):
    fence = fence_of(repo)
    before = fence.unguarded()
    fenced(fence, "ln -s thesis ~/.npm; ln -sf thesis/draft.txt ~/.claude.json")
    assert fenced(fence, "echo x > ~/thesis/draft.txt").returncode
    assert fence.unguarded() - before == {home / ".npm", home / ".claude.json"}


def test_other_checkouts_stay_whole(repo, tmp_path):
    repo.sh("git worktree add -q ../task; git clone -q . ../clone; echo mine >> lib/tax.py; git add -A")
    task, clone = Repo(tmp_path / "task"), Repo(tmp_path / "clone")
    before = repo.files(), repo.git("status", "--porcelain"), clone.everything()
    fence = fence_of(task)
    fenced(fence, "git -C ../repo reset --hard; git -C ../repo reset; rm -rf ../clone ../repo/lib")
    assert (repo.files(), repo.git("status", "--porcelain"), clone.everything()) == before
    done = fenced(fence, "set -e; touch a; git add a; git commit -qm a; git branch b; git branch -D b; git gc -q")
    assert (done.returncode, done.stderr) == (0, "")


def test_our_own_folders_are_read_only_or_hidden(repo, tmp_path):
    state = Repo(tmp_path / "state")
    state.write("snapshots", "held")
    state.write("live/run.sock", "")
    fence = fence_of(repo, ours=[state.root], hidden=[state.root / "live"])
    done = fenced(fence, "ls ../state/live; umount ../state/live ../state; rm -rf ../state", [tmp_path])
    assert done.stdout == "" and state.read("snapshots") == "held" and state.has("live/run.sock")


def test_a_sandbox_starts_inside(repo, home):
    inner = "bwrap --unshare-user --unshare-pid --ro-bind / / --dev /dev --proc /proc --bind $PWD $PWD touch lib/new"
    done = fenced(fence_of(repo), inner)
    assert done.returncode == 0 and repo.has("lib/new"), done.stderr


def test_signals_act_as_they_do_without_a_fence(repo):
    script = "import os, signal; signal.signal(2, lambda *_: None); os.killpg(0, 2); raise SystemExit(7)"
    argv = fence_of(repo).mounts().command_line([sys.executable, "-c", script], repo.root)
    assert subprocess.run(argv, start_new_session=True).returncode == 7
    assert fenced(fence_of(repo), "kill -INT $$; sleep 5").returncode == -signal.SIGINT


def test_it_needs_only_the_options_of_an_old_bubblewrap(repo, home):
    argv = fence_of(repo, hidden=[home]).mounts().command_line(["true"], repo.root)
    assert {word for word in argv if word.startswith("--")} <= set(OLD_OPTIONS.split())


@pytest.mark.quick
@pytest.mark.parametrize(
    ("output", "path"),
    [
        ("/bin/tool: line 3: /h/My Notes/a: Read-only file system\n", "/h/My Notes/a"),
        ("rm: cannot remove '/h/a b': Device or resource busy\n", "/h/a b"),
        ("  File \"/usr/x.py\"\nOSError: [Errno 30] Read-only file system: '/h/a'\n", "/h/a"),
        ("Error: EROFS: read-only file system, open '/h/a'\n", "/h/a"),
        ("error: failed to create directory `/h/a`\n\nCaused by:\n  Read-only file system (os error 30)\n", "/h/a"),
        ('{"out":"ok\\nsh: 1: cannot create ../h/a: Read-only file system\\n"}\n', "/h/a"),
        ("touch: cannot touch '/work/a': Read-only file system\n", None),
        ("the words Read-only file system, in a sentence\n", None),
    ],
)
def test_a_refused_path_is_learnt_from_the_output_however_it_is_cut(output, path):
    data = b"." * 5000 + b"\n" + output.encode()
    for size in (7, len(data)):
        refusals = Refusals(Path("/work"), lambda place: place.is_relative_to("/work"))
        chunks = [*(data[start : start + size] for start in range(0, len(data), size)), b""]
        assert [str(found) for chunk in chunks for found in refusals.feed(chunk, True)] == ([path] if path else [])


@pytest.mark.quick
def test_the_cure_fits_the_cause(tmp_path):
    assert "Docker" in availability.advice(tmp_path)
    Repo(tmp_path).write("kernel/apparmor_restrict_unprivileged_userns", "1\n")
    assert "{ userns, }" in availability.advice(tmp_path)


@pytest.mark.quick
def test_ssh_s_includes_are_followed(tmp_path):
    etc = Repo(tmp_path)
    etc.write("ssh_config", "Include conf.d/*.conf\n")
    etc.write("conf.d/a.conf", f"  include {tmp_path}/policy\n")
    etc.write("policy", f"Include {tmp_path}/policy\n")
    assert set(workarounds.included_ssh_configs(tmp_path / "ssh_config")) == {
        tmp_path / "conf.d/a.conf",
        tmp_path / "policy",
    }
