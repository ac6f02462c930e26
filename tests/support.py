"""Real repositories and the real command, for every test."""

import json
import os
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import preloaded
import psutil

from sssf.core.engine.workspace import state_folder

SSSF = str(Path(sys.executable).with_name("sssf"))
# Root ignores file modes, so as root these tests give up the capabilities that let it.
MORTAL = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner"] if os.geteuid() == 0 else []
# Git's own has a dozen sample hooks, which each test's first snapshot would copy.
GIT_TEMPLATE = Path(__file__).parent / "fixtures/git-template"
CONFIG = """\
defaults:
  protected_files: [exam/]
  forbidden_globs: ["**/*.vault"]
agents:
  - {name: reader, writes: []}
  - {name: coder, writes: [lib/]}
  - {name: anyone}
  - {name: author, may_commit: true}
"""
FILES = {
    "lib/cart.py": "".join(f"line {number}\n" for number in range(1, 31)),
    "lib/tax.py": "RATE = 1\n",
    "notes/todo.md": "# To do\n",
    "exam/grade.py": "assert False\n",
    ".gitignore": ".env\nout/\n*.log\n",
}


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def phase(self):
        return self.json["phases"][-1]

    @property
    def phases(self):
        return [(phase["name"], phase["status"]) for phase in self.json["phases"]]

    @property
    def outcomes(self):
        return {change["path"]: change["outcome"] for change in self.phase["changes"]}

    @property
    def breaches(self):
        return {change["path"]: change["rule"] for change in self.phase["changes"] if change["breach"]}


class Repo:
    def __init__(self, root: Path):
        self.root = root

    @classmethod
    def create(cls, root: Path, *init_options):
        repo = cls(root)
        root.mkdir(parents=True)
        repo.git("init", "-q", "-b", "main", f"--template={GIT_TEMPLATE}", *init_options)
        for path, text in {**FILES, "sssf.config.yaml": CONFIG}.items():
            repo.write(path, text)
        repo.commit()
        return repo

    def sh(self, script, check=True):
        done = subprocess.run(["bash", "-ec", script], cwd=self.root, capture_output=True, errors="replace")
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "work")

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def has(self, path):
        return os.path.lexists(self.root / path)

    def configure(self, text):
        self.write("sssf.config.yaml", text if isinstance(text, str) else json.dumps(text))
        self.sh("git add sssf.config.yaml; git commit -qm config sssf.config.yaml")

    def sssf(self, *arguments, stdin=b"", cwd=".", env=None, prefix=()):
        argv = [*prefix, SSSF, *map(str, arguments)]
        variables = {**os.environ, **(env or {})}
        if prefix:
            done = subprocess.run(argv, cwd=self.root / cwd, input=stdin, capture_output=True, env=variables)
            status, out, err = done.returncode, done.stdout, done.stderr
        else:
            status, out, err = preloaded.run(argv, self.root / cwd, stdin, variables)
        result = Result(status, out.decode(), err.decode())
        assert "Traceback (most" not in result.err.replace('\nTraceback (most recent call last):\n  File "<', ""), (
            result.err
        )
        return result

    def spawn(self, *arguments, **options):
        """`sssf` in the background. The options are those of `subprocess.Popen`."""
        return preloaded.Process([SSSF, *arguments], self.root, **options)

    def exec(self, script, agent="reader", *options, **more):
        return self.sssf("exec", "--json", "--agent", agent, *options, "--", "bash", "-c", script, **more)

    def start(self, script, agent="reader", *options):
        """A supervisor in the background. The script should end by touching $READY."""
        ready = self.root.parent / "ready"
        ready.unlink(missing_ok=True)
        process = self.spawn(
            *("exec", "--json", "--agent", agent, *options, "--", "bash", "-c", script),
            env={**os.environ, "READY": str(ready)},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        wait_for(ready.exists)
        return process

    @property
    def state(self):
        return state_folder(self.root)

    def query(self, statement, *values, database=None):
        with closing(sqlite3.connect(database or self.state / "trace.db")) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def files(self):
        return files_of(self.root)

    def git_state(self):
        return self.sh(
            "git symbolic-ref -q HEAD || git rev-parse HEAD; git for-each-ref refs/heads refs/tags;"
            "git ls-files -s -v; git stash list --format='%H %gs'; git config --local --list;"
            "git --no-optional-locks status --porcelain; git fsck --connectivity-only --no-dangling 2>/dev/null"
        )

    def everything(self):
        return self.files(), self.git_state()


def files_of(root):
    """Each path's mode and content, apart from git's folders and ours."""
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in (".git", ".sssf")]
        for path in (Path(folder, name) for name in folders + names):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = (oct(mode), content)
    return found


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def reply(**fields):
    """Shell that prints an envelope."""
    return f"cat <<'END'\n{json.dumps({'status': 'success', **fields})}\nEND\n"


def scripted(script):
    """A `command` agent. Its prompt is in $PROMPT."""
    return {"coding_agent": "command", "command": ["bash", "-c", f"PROMPT=$(cat)\n{script}"]}
