"""An agent inside a run and a person outside it, under the witness. However it names a file, a write is the agent's."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from support import MORTAL, is_running, wait_for

# It takes one shell command from each line of a pipe, and answers on another.
OBEDIENT = 'touch $READY; while read -r line; do bash -c "$line"; echo $?; done < $OUT/orders > $OUT/answers'


def python(code):
    return f"{sys.executable} -Sc {shlex.quote(f'import os, sys; path, text = sys.argv[1:]; {code}')} {{path}} {{text}}"


# Each gives the file `path` the one line `text`, by another way.
WAYS = {
    "plainly": "echo {text} > {path}",
    "a rename over it": "echo {text} > $OUT/new; mv $OUT/new {path}",
    "a symlink": "ln -sf $PWD/{path} $OUT/link; echo {text} > $OUT/link",
    "a link to its folder": "ln -sfn $PWD/$(dirname {path}) $OUT/way; echo {text} > $OUT/way/$(basename {path})",
    "a hard link": "ln -f {path} $OUT/hard; echo {text} > $OUT/hard; rm $OUT/hard",
    "/proc/self/fd": "exec 7< {path}; echo {text} > /proc/self/fd/7",
    "/proc/self/cwd": "echo {text} > /proc/self/cwd/{path}",
    "a folder's descriptor": python(
        "folder = os.open(os.path.dirname(path), 0); os.chdir('/');"
        "os.write(os.open(os.path.basename(path), os.O_WRONLY | os.O_TRUNC, dir_fd=folder), text.encode() + b'\\n')"
    ),
    "a renamed folder": "d=$(dirname {path}); mv $d $OUT/away; echo {text} > $OUT/away/$(basename {path}); mv $OUT/away $d",
    "mmap": python(
        "import mmap; file = open(path, 'r+b'); file.truncate(len(text) + 1);"
        "view = mmap.mmap(file.fileno(), 0); file.close(); view[:] = text.encode() + b'\\n'; view.flush()"
    ),
    "a detached child": "rm -f $OUT/done; (setsid sh -c 'echo {text} > {path}; touch $OUT/done' &);"
    " until [ -e $OUT/done ]; do sleep 0.01; done",
    "another mount namespace": "bwrap --dev-bind / / --tmpfs /mnt --bind $PWD /mnt/w sh -c 'echo {text} > /mnt/w/{path}'",
}
HAS_NAMESPACES = not subprocess.run("bwrap --dev-bind / / true", shell=True, capture_output=True).returncode
if not HAS_NAMESPACES and not os.environ.get("SSSF_TEST_SANDBOX"):
    del WAYS["another mount namespace"]


class Agent:
    def __init__(self, process, folder):
        self.process = process
        self._orders = open(folder / "orders", "w", buffering=1)  # noqa: SIM115
        self._answers = open(folder / "answers")  # noqa: SIM115

    def does(self, command):
        self._orders.write(f"{command}\n")
        assert self._answers.readline() == "0\n", command

    def close(self):
        self._orders.close()
        self._answers.close()

    def finish(self):
        """Returns each listed path's author."""
        self.close()
        report = json.loads(self.process.communicate()[0])
        return {change["path"]: change["author"] for change in report["phases"][0]["changes"]}


@contextmanager
def agent_in(repo, name="reader"):
    repo.sh("mkfifo ../orders ../answers")
    agent = Agent(repo.start(OBEDIENT, name, "--witness"), repo.root.parent)
    try:
        yield agent
    finally:
        agent.close()
        agent.process.wait()


def test_each_way_of_naming_a_file_is_heard_and_only_the_agent_s_write_is_rolled_back(repo):
    paths = {f"{who}{number}/file": way for number, way in enumerate(WAYS.values()) for who in ("its", "mine")}
    for path in paths:
        repo.write(path, "old\n")
    repo.commit()
    with agent_in(repo) as agent:
        for path, way in paths.items():
            (agent.does if path.startswith("its") else repo.sh)(way.format(path=path, text="new"))
        authors = agent.finish()
    assert authors == {path: "agent" if path.startswith("its") else "other" for path in paths}
    assert {path: repo.read(path) for path in paths} == {p: "old\n" if p.startswith("its") else "new\n" for p in paths}


def test_io_uring_is_refused_so_that_programs_fall_back_on_calls_that_are_heard(repo):
    code = (
        "import ctypes; c = ctypes.CDLL(None, use_errno=True); print(c.syscall(425, 1, bytes(120)), ctypes.get_errno())"
    )
    repo.exec(f"{sys.executable} -c {shlex.quote(code)} > $OUT/said")
    assert repo.read("../said") == "-1 38\n"


@pytest.mark.parametrize("seed", range(int(os.environ.get("SSSF_TEST_EXAMPLES", "400")) // 100))
def test_after_a_rollback_each_file_has_just_the_person_s_lines(repo, seed):
    """The model: each writer has a line of its own in each file, and some files are made or removed whole."""
    chance = random.Random(seed)
    shared = [f"lib/{folder}/{name}" for folder in "ab" for name in "xy"]
    gap = "".join(f"gap {number}\n" for number in range(5))
    for path in shared:
        repo.write(path, f"agent 0\n{gap}person 0\n")
    repo.commit()
    persons = dict.fromkeys(shared, 0)
    own = {who: {} for who in ("agent", "person")}
    touched = set()
    with agent_in(repo) as agent:
        for step in range(1, 31):
            who = chance.choice(["agent", "person"])
            does = agent.does if who == "agent" else repo.sh
            if chance.random() < 0.5:
                path = chance.choice(shared)
                edit = f"'s/^{who} .*/{who} {step}/' {path}"
                does(chance.choice([f"sed -i {edit}", f"sed {edit} > $OUT/text; cat $OUT/text > {path}"]))
                persons[path] = step if who == "person" else persons[path]
                touched |= {path} if who == "agent" else set()
            elif (path := f"{who}/{chance.randrange(3)}") in own[who] and chance.random() < 0.3:
                does(f"rm {path}")
                del own[who][path]
            else:
                does(f"mkdir -p {who}; touch {path}; " + chance.choice([*WAYS.values()]).format(path=path, text=step))
                own[who][path] = f"{step}\n"
            # A write is known to be over at the witness's next look, and one that is closer than that is shared.
            if who == "agent":
                does("sleep 0.03")
        authors = agent.finish()
    assert {path for path, author in authors.items() if author == "agent"} - {"agent"} == touched | own["agent"].keys()
    for path, step in persons.items():
        assert repo.read(path) == f"agent 0\n{gap}person {step}\n"
    files = {
        path: content.decode() for path, (_, content) in repo.files().items() if path.startswith(("agent/", "person/"))
    }
    assert files == own["person"]


@pytest.mark.parametrize("ending", ["stop", "recover"])
def test_a_stop_or_a_recovery_takes_only_the_agent_s_work(repo, ending):
    with agent_in(repo) as agent:
        agent.does("echo agent > its; sed -i 's/^line 2$/agent/' lib/cart.py; sleep 0.05")
        repo.sh("echo mine > mine; sed -i 's/^line 29$/mine/' lib/cart.py; git commit -qm mine --allow-empty")
        if ending == "stop":
            repo.sssf("stop")
        else:
            agent.process.kill()
    if ending == "recover":
        repo.sh("echo later > later")
        assert repo.sssf("recover", "--yes").status == 0
        assert repo.has("later")
    cart = repo.read("lib/cart.py")
    assert (repo.has("its"), repo.has("mine"), "agent" in cart, "mine" in cart) == (False, True, False, True)
    assert repo.git("log", "-1", "--format=%s") == "mine\n"


@pytest.mark.parametrize("victim", ["the run", "the keeper"])
def test_no_agent_outlives_its_witness(repo, victim):
    script = "setsid sleep 300 & echo $$ $! > $OUT/pids; touch $READY; while sleep 0.05; do echo x > lib/x; done"
    process = repo.start(script, "coder", "--witness")
    pids = repo.read("../pids").split()
    os.kill(process.pid if victim == "the run" else psutil.Process(int(pids[0])).ppid(), signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, pids)))
    process.wait()


def test_a_user_who_is_not_root_is_heard_behind_a_locked_folder(repo):
    result = repo.exec("echo x > lib/tax.py; chmod 000 lib/tax.py lib", prefix=MORTAL)
    assert (result.json["witness"], result.outcomes.get("lib/tax.py"), repo.read("lib/tax.py")) == (
        True,
        "restored",
        "RATE = 1\n",
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's setuid program")
def test_a_setuid_program_is_explained_and_works_without_the_witness(repo):
    repo.sh("cp /usr/bin/id ../sudo; chown nobody ../sudo; chmod 4755 ../sudo")
    [warning] = repo.exec("../sudo -u").phase["warnings"]
    assert "sudo cannot work here" in warning and "--no-witness" in warning
    assert repo.exec("../sudo -u", "reader", "--no-witness").phase["warnings"] == []


@pytest.mark.skipif("another mount namespace" not in WAYS, reason="no user namespaces")
@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize(("shown", "path"), [("..", "repo/lib/new"), (".", "lib/new"), ("lib", "new")])
def test_a_write_through_a_bind_mount_beside_the_tree_is_the_agent_s(repo, is_early, shown, path):
    mounts = f"mount --bind {shown} ~/view"
    repo.sh("mkdir ~/view")
    prefix = ["unshare", "-Urm", "sh", "-ec", f'{mounts if is_early else "true"}; exec "$@"', "sh"]
    result = repo.exec(f"touch ~/first; {'true' if is_early else mounts}; echo its > ~/view/{path}", prefix=prefix)
    assert list(result.breaches) == ["lib/new"] and not repo.has("lib/new")
