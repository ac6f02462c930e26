"""Starting, pausing and ending a whole process tree."""

from __future__ import annotations

import marshal
import os
import secrets
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import UsageError
from sssf.core.base.system.lazy_psutil import psutil

_GRACE = 1.5
_GENTLE_GRACE = 20.0
_PATIENCE = 10.0
# A process that waits for a disk stops late, and is not waited for any longer than this.
_STOPPING = 0.25
HAS_SUBREAPER = sys.platform == "linux"
_KEEPER = str(Path(__file__).with_name("keeper.py"))
# The first byte of a keeper's report, and the last.
_WITNESSED, _REFUSED, _NOTHING_LEFT = b"w", b"r", b"."
_TOKEN_PREFIX = "SSSF_TREE_"


class ProcessTree(NamedTuple):
    """Enough to find a tree from a later process. The start time tells the keeper from a reused id.

    A `gentle` tree is interrupted as by Ctrl+C, and given time: that is when hook managers put back the unstaged
    work that they have set aside. `sessions` are the process sessions that its members were last seen to lead.
    """

    token: str
    keeper: int = 0
    started: float = 0
    gentle: bool = False
    sessions: tuple[int, ...] = ()

    @classmethod
    def new(cls, gentle: bool = False) -> ProcessTree:
        return cls(f"{_TOKEN_PREFIX}{secrets.token_hex(8)}", gentle=gentle)

    def members(self) -> list[psutil.Process]:
        """The keeper's descendants, and what still shows an orphan to be ours: the token, or its process session.

        Those two serve where the keeper was killed or is no subreaper. macOS hides system programs' environments.
        """
        found: set[psutil.Process] = set()
        with suppress(psutil.Error):
            if self.keeper and _start_time(keeper := psutil.Process(self.keeper)) == self.started:
                found.update(keeper.children(recursive=True))
                if HAS_SUBREAPER and _is_alive(keeper):
                    return _others_alive(found)
        others = {process for process in psutil.process_iter() if process not in found and process.pid != self.keeper}
        in_sessions = {process for process in others if _session_of(process) in self.sessions}
        for process in (*in_sessions, *self._with_token(others - in_sessions)):
            with suppress(psutil.Error):
                found.update([process, *process.children(recursive=True)])
        return _others_alive(found)

    def _with_token(self, processes: set[psutil.Process]) -> set[psutil.Process]:
        """On Linux, a process shows no environment in the middle of an exec, so one that may be ours is asked again."""
        found = set()

        def is_undecided(process: psutil.Process) -> bool:
            if self.token in (variables := variables_of(process)):
                found.add(process)
            with suppress(psutil.Error):
                return HAS_SUBREAPER and not variables and bool(process.exe()) and _start_time(process) >= self.started
            return False

        deadline = time.monotonic() + _STOPPING
        while (processes := set(filter(is_undecided, processes))) and time.monotonic() < deadline:
            time.sleep(0.002)
        return found

    def with_sessions(self) -> ProcessTree:
        """Learns the sessions that members have started, and forgets those that have emptied, whose ids get reused."""
        members = self.members()
        ours = {*self.sessions, *(member.pid for member in members)}
        inhabited = set(map(_session_of, members))
        return self._replace(sessions=tuple({self.keeper} | (ours & inhabited)))

    def freeze(self) -> set[psutil.Process]:
        """Stop every member, until a pass finds none that was started meanwhile.

        Parents stop first and resume last: a shell with job control that sees its child stop runs its next command.
        """
        frozen: set[psutil.Process] = set()
        while fresh := set(self.members()) - frozen:
            for generation in _generations(fresh):
                _signal(generation, signal.SIGSTOP)
                _wait_while(_is_moving, generation, _STOPPING)
            frozen |= fresh
        return frozen

    def thaw(self) -> None:
        _resume(set(self.members()))

    def end(self) -> list[int]:
        """Ask first, so that git can drop its locks; then kill. Returns the ids of any that would not die."""
        # Frozen first, or a shell could see its child die before it is asked itself, and run its next command.
        if not (members := self.freeze()):
            return []
        _signal(members, signal.SIGINT if self.gentle else signal.SIGTERM)
        _resume(members)
        _wait_while(_is_alive, members, _GENTLE_GRACE if self.gentle else _GRACE)
        deadline = time.monotonic() + _PATIENCE
        while (members := self.freeze()) and time.monotonic() < deadline:
            _signal(members, signal.SIGKILL)
            time.sleep(0.01)
        return [process.pid for process in members]


def variables_of(process: psutil.Process) -> set[str]:
    """The names in a process's environment, or none if that cannot be read."""
    try:
        return set(process.environ())
    except (psutil.Error, OSError, SystemError):
        # psutil on macOS raises SystemError for some processes.
        return set()


def is_supervised(process: psutil.Process, runs: Collection[int]) -> bool:
    """Whether one of these runs, given by process id, started the process. Raises if the process has gone.

    Where nothing adopts orphans, one that has detached is known only by the token in its environment.
    """
    if any(parent.pid in runs for parent in process.parents()):
        return True
    return any(name.startswith(_TOKEN_PREFIX) for name in variables_of(process) - os.environ.keys())


def _session_of(process: psutil.Process) -> int | None:
    try:
        return os.getsid(process.pid)
    except OSError:
        return None


def _start_time(process: psutil.Process) -> float:
    """Since boot, so that setting the clock does not change it."""
    return round(process.create_time() - psutil.boot_time(), 2)


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A process whose first thread has exited looks like a zombie while its other threads run.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.Error:
        return False


def _others_alive(processes: set[psutil.Process]) -> list[psutil.Process]:
    return [process for process in processes if process.pid != os.getpid() and _is_alive(process)]


def _is_moving(process: psutil.Process) -> bool:
    try:
        return process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _wait_while(condition: Callable[[psutil.Process], bool], processes: set[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(condition, processes)) and time.monotonic() < deadline:
        time.sleep(0.002)


def _generations(processes: set[psutil.Process]) -> list[set[psutil.Process]]:
    """Parents before their children."""
    parents = {}
    for process in processes:
        with suppress(psutil.Error):
            parents[process] = process.ppid()
    generations = []
    while parents:
        ids = {process.pid for process in parents}
        generations.append(eldest := {process for process in parents if parents[process] not in ids} or set(parents))
        parents = {process: parent for process, parent in parents.items() if process not in eldest}
    return generations


def _resume(processes: set[psutil.Process]) -> None:
    for generation in reversed(_generations(processes)):
        _signal(generation, signal.SIGCONT)


def _signal(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


class Terminal(NamedTuple):
    """The program's end of a pseudo-terminal. Whoever made it keeps and reads the other end.

    `piped` is a descriptor for the program's standard input, in place of the terminal.
    """

    descriptor: int
    piped: int | None = None


def cannot_run(program: str, folder: Path) -> str | None:
    if "/" not in program:
        return None if shutil.which(program) else f"{program}: command not found"
    if not (folder / program).is_file():
        return f"{program}: no such file"
    return None if os.access(folder / program, os.X_OK) else f"{program} is not executable. Run `chmod +x` on it."


# Bytes to feed the command, a descriptor for it to read, or a terminal that is also its output.
Input = bytes | int | Terminal


class WitnessSettings(NamedTuple):
    """The witness notes in the file `log` what is written in `trees`, and only roughly below a name in `bulk`.

    It holds in the folder `held` what is destroyed, as the places' `kinds` say: see witness/places.py. `copy_limits`
    are the bytes that it copies of one file, and of all. With no `held`, it holds nothing.
    If it `is_required` and does not work here, the command is not started.
    If it `awaits_snapshot`, most writes wait until `RunningCommand.tell_witness` gives new settings.
    """

    log: str
    trees: list[bytes]
    bulk: set[bytes]
    is_required: bool = False
    held: bytes = b""
    home: bytes = b""
    kinds: dict[bytes, str] = {}
    caches: frozenset[bytes] = frozenset()
    copy_limits: tuple[int, int] = (0, 0)
    awaits_snapshot: bool = False


class NoWitness(UsageError):
    def __init__(self) -> None:
        super().__init__(
            "the witness does not work here. It needs Linux 5.5 or later, on x86-64 or arm64, and no other seccomp"
            " listener above it, such as another sssf. `--no-witness` runs without."
        )


class RunningCommand:
    """A running command. `report` becomes readable when it exits.

    `pipes` are the descriptors of its output, each with whether it is stderr. On a terminal there are none.
    """

    def __init__(
        self,
        tree: ProcessTree,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        stdin: Input,
        witness: WitnessSettings | None = None,
    ) -> None:
        self.argv = argv
        self.report, report_end = os.pipe()
        lifeline_end, self._lifeline = os.pipe()
        if isinstance(stdin, Terminal):
            sink = stdin.descriptor
            source = sink if stdin.piped is None else stdin.piped
        else:
            source = subprocess.PIPE if isinstance(stdin, bytes) else stdin
            sink = subprocess.PIPE
        manner = "gentle" if tree.gentle else "firm"
        try:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", _KEEPER, str(report_end), str(lifeline_end), tree.token, manner, *argv],
                cwd=cwd,
                env={**env, "PWD": cwd, tree.token: "1"},
                stdin=source,
                stdout=sink,
                stderr=sink,
                pass_fds=(report_end, lifeline_end),
                start_new_session=True,
            )
        finally:
            os.close(report_end)
            os.close(lifeline_end)
        self.pipes: dict[int, bool] = {}
        for pipe, is_error in ((self._keeper.stdout, False), (self._keeper.stderr, True)):
            if pipe:
                os.set_blocking(pipe.fileno(), False)
                self.pipes[pipe.fileno()] = is_error
        keeper = self._keeper.pid
        self.tree = tree._replace(keeper=keeper, started=_start_time(psutil.Process(keeper)), sessions=(keeper,))
        self.is_closed = False
        self._has_left_nothing = False
        self.tell_witness(witness)
        # The keeper's first byte says that the command exists. Until then, ending or pausing the tree would miss it.
        started = os.read(self.report, 1)
        self.is_witnessed = started == _WITNESSED
        if started == _REFUSED:
            self.close()
            raise NoWitness
        if isinstance(stdin, bytes):
            threading.Thread(target=self._feed, args=(stdin,), daemon=True).start()

    def tell_witness(self, witness: WitnessSettings | None) -> None:
        settings = marshal.dumps(witness._asdict() if witness else None)
        with suppress(BrokenPipeError), open(self._lifeline, "wb", closefd=False) as keeper:
            keeper.write(len(settings).to_bytes(4) + settings)

    def follow_sessions(self) -> None:
        """Call now and then where there is no subreaper."""
        self.tree = self.tree.with_sessions()

    def _feed(self, data: bytes) -> None:
        assert self._keeper.stdin
        with suppress(BrokenPipeError), self._keeper.stdin as pipe:
            pipe.write(data)

    def has_exited(self) -> bool:
        poll = select.poll()
        poll.register(self.report, select.POLLIN)
        return bool(poll.poll(0))

    def exit_status(self) -> int:
        """Negative for a signal. No report means that the keeper itself was killed."""
        report = os.read(self.report, 16)
        self._has_left_nothing = report.endswith(_NOTHING_LEFT)
        return int(report.removesuffix(_NOTHING_LEFT) or -signal.SIGKILL)

    def end_tree(self) -> list[int]:
        """Returns the ids of any processes that would not die."""
        return [] if self._has_left_nothing else self.tree.end()

    def close(self) -> None:
        """Call once the tree has ended."""
        # A witness first notes what its last writes have left. The keeper's end closes its report.
        while self.is_witnessed and select.select([self.report], [], [], _PATIENCE)[0] and os.read(self.report, 16):
            pass
        self._keeper.kill()
        self._keeper.wait()
        for pipe in (self._keeper.stdout, self._keeper.stderr):
            if pipe:
                pipe.close()
        os.close(self.report)
        os.close(self._lifeline)
        self.is_closed = True

    def end(self) -> None:
        """For a tree that no phase is following. Does nothing to one that is closed."""
        if not self.is_closed:
            self.end_tree()
            self.close()


def _end_for_the_keeper(token: str, manner: str, keeper: int) -> None:
    """The keeper may have ended since it started this process. Our parent is then init, whose tree is everything."""
    tree = ProcessTree(token, gentle=manner == "gentle")
    with suppress(psutil.Error):
        started = _start_time(psutil.Process(keeper))
        if os.getppid() == keeper:
            tree = tree._replace(keeper=keeper, started=started, sessions=(keeper,))
    tree.end()


if __name__ == "__main__":
    # The keeper starts this when the supervisor has been killed.
    _end_for_the_keeper(sys.argv[1], sys.argv[2], int(sys.argv[3]))
