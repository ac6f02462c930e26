import gc
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import preloaded
import pytest

from sssf.core.api.host import spawning
from sssf.core.api.host.cards import live_cards
from support import Repo

TOOLS = Path(__file__).parent.parent / ".tools/bin"
MEMORY = "/dev/shm"
# A shell's background job ignores SIGINT, and nohup ignores SIGHUP. Every process under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_configure():
    """The tests make 300,000 files, which on a disk takes a fifth of their time. CI pays that, since users have disks."""
    with suppress(OSError):
        memory = os.statvfs(MEMORY)
        is_usable = memory.f_bavail * memory.f_frsize > 4 << 30 and not memory.f_flag & os.ST_NOEXEC
        if is_usable and not os.environ.get("SSSF_TEST_ON_DISK"):
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests spend much of their time waiting, so one worker for each core would leave it idle."""
    return 2 * os.cpu_count()


def pytest_collection_finish():
    """What has been imported lasts, and looking through it again and again was a tenth of a worker's time."""
    preloaded.copy_new_databases()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    """No test sees or touches the real user's git config, state or preferences."""
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text(
        '[user]\nname = Op\nemail = op@example.com\n[protocol "file"]\nallow = always\n[maintenance]\nauto = false\n'
    )
    for name in list(os.environ):
        if name.startswith("SSSF_TEST_"):
            continue
        if name.startswith(("GIT_", "XDG_", "SSSF_")) or name in ("CI", "NO_COLOR", "EDITOR", "ENGINEER_NAME"):
            monkeypatch.delenv(name)
    # A version manager's `python3` is a shell script, which takes longer to start than Python does.
    for folder in (Path(sys.executable).resolve().parent, TOOLS):
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    places = {"HOME": home, "SSSF_STATE_DIR": tmp_path / "state", "SSSF_CONFIG_DIR": home / "sssf", "OUT": tmp_path}
    for name, value in {**places, "GIT_CONFIG_NOSYSTEM": "1", "LANG": "C.UTF-8", "TZ": "UTC"}.items():
        monkeypatch.setenv(name, str(value))
    yield
    # A run outlives its terminal, and must not outlive its test.
    monkeypatch.setenv("SSSF_STATE_DIR", str(tmp_path / "state"))
    for card in live_cards():
        with suppress(ProcessLookupError):
            os.kill(card.pid, signal.SIGKILL)


@pytest.fixture
def repo(tmp_path, tmp_path_factory):
    """A copy of the worker's first, since that takes less than half the time of making one."""
    first = tmp_path_factory.getbasetemp() / "first-repo"
    if not first.exists():
        Repo.create(first)
    repo = Repo(shutil.copytree(first, tmp_path / "repo", copy_function=shutil.copy))
    repo.git("update-index", "--refresh")
    return repo


@pytest.fixture(autouse=True)
def preloaded_runs(monkeypatch):
    """A run that the test's own process starts is forked too."""
    monkeypatch.setattr(spawning, "subprocess", preloaded.SUBPROCESS)


@pytest.fixture
def new_git(tmp_path, monkeypatch):
    """That of `make tools`, since the machine's may be years older than users'."""
    monkeypatch.setenv("PATH", str(TOOLS.parent / "conda/bin"), prepend=os.pathsep)
    if subprocess.run(["git", "init", "--ref-format=reftable", tmp_path / "probe"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("SSSF_TEST_TOOLS") else pytest.skip)("`make tools` installs a new git")


@pytest.fixture
def reftable_repo(tmp_path, new_git):
    return Repo.create(tmp_path / "repo", "--ref-format=reftable")


@pytest.fixture(params=["repo", "reftable_repo"])
def repo_of_each_format(request):
    return request.getfixturevalue(request.param)
