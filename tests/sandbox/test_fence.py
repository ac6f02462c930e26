"""The fence as a user meets it. The scratch home, state folder and checkouts lie under the temp folder."""

import pytest
from window import Window

from sssf.core.base.system import sockets
from support import SSSF, reply, scripted

pytestmark = pytest.mark.usefixtures("needs_bubblewrap")


@pytest.fixture
def fenced(repo):
    repo.write("../home/notes/diary", "mine\n")
    repo.configure({"defaults": {"fence": True}, "agents": [{"name": "a"}]})
    return repo


def test_a_refused_write_is_named_with_the_line_that_allows_it(fenced):
    script = "echo x > lib/new; echo x > ~/notes/diary; touch ~/.zshenv; true"
    result = fenced.exec(script, "a")
    assert (result.status, result.outcomes, fenced.read("../home/notes/diary")) == (0, {"lib/new": "kept"}, "mine\n")
    refused, appeared = result.phase["warnings"]
    assert "~/notes/diary" in refused and appeared.endswith(": ~/.zshenv")
    fenced.configure(f"defaults:\n  {refused.split('`')[1]}\nagents: [{{name: a}}]")
    assert fenced.exec("echo x >> ~/notes/diary", "a").phase["warnings"] == []
    assert fenced.read("../home/notes/diary") == "mine\nx\n"


def test_opening_a_place_that_has_keys_is_never_advised(fenced):
    fenced.write("../home/.ssh/config", "Host *\n")
    [warning] = fenced.exec("echo x > ~/.ssh/config; true", "a").phase["warnings"]
    assert "leave it closed" in warning and "writable" not in warning


def test_a_program_on_a_terminal_gets_that_line_too(fenced):
    command = [SSSF, "exec", "--tty", "--", "bash", "-c", "echo x > ~/notes/diary; seq 100"]
    with Window(command, fenced.root, size=(200, 24)) as window:
        window.sees('a write to ~/notes/diary. To allow it, put `fence: {writable: ["~/notes"]}`')
    assert fenced.read("../home/notes/diary") == "mine\n"


def test_the_snapshots_are_out_of_reach(fenced):
    fenced.configure({"defaults": {"fence": True}, "agents": [{"name": "a", "writes": []}]})
    fenced.sh("echo mine >> lib/tax.py")
    result = fenced.exec("rm -rf $SSSF_STATE_DIR; echo gone > lib/tax.py", "a")
    assert result.outcomes == {"lib/tax.py": "restored"} and fenced.read("lib/tax.py") == "RATE = 1\nmine\n"
    assert "sssf's own state" in result.phase["warnings"][0] and not list((fenced.state / "copies").iterdir())


def test_checks_and_commit_hooks_are_fenced_with_the_agent_whose_code_they_run(fenced):
    fenced.write("../home/notes/diary", "mine\n")
    agent = {"name": "a", "fence": True, **scripted("echo 'echo x > ~/notes/diary; true' > lib/run.sh\n" + reply())}
    steps = [{"name": "b", "agent": "a"}, {"name": "t", "check": "test"}, {"name": "c", "commit": True}]
    fenced.configure({"agents": [agent], "checks": {"test": "sh lib/run.sh"}, "workflows": {"w": steps}})
    fenced.sh("printf '#!/bin/sh\\nsh lib/run.sh' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    result = fenced.sssf("run", "w", "x", "--json")
    assert result.status == 0 and fenced.git("status", "--porcelain") == "", result.err
    assert [len(phase["warnings"]) for phase in result.json["phases"]] == [0, 1, 1]
    assert fenced.read("../home/notes/diary") == "mine\n"


def test_it_never_runs_unfenced_in_silence(fenced):
    fenced.sh("mkdir ../bin; ln -s $(which git bash rm) ../bin")
    env = {"PATH": str(fenced.root.parent / "bin")}
    result = fenced.exec("echo x > lib/new", "a", env=env)
    assert (result.status, result.phase["denial"], fenced.has("lib/new")) == (3, "SANDBOX_UNAVAILABLE", False)
    assert "apt install bubblewrap" in result.err
    fenced.sh("printf '#!/bin/sh\\necho no namespaces >&2; exit 1' > ../bin/bwrap; chmod +x ../bin/bwrap")
    result = fenced.exec("echo x > lib/new", "a", env=env)
    assert result.phase["denial"] == "SANDBOX_UNAVAILABLE" and "(no namespaces)" in result.err


def test_no_control_socket_can_be_seen(fenced):
    sockets.live_folder().mkdir(parents=True)
    with sockets.listen(sockets.live_folder() / "1-other.sock"):
        assert fenced.exec("ls -A $SSSF_STATE_DIR/live > lib/seen", "a").status == 0
    assert fenced.read("lib/seen") == ""


def test_a_write_can_be_proposed_from_inside(fenced):
    result = fenced.exec(f"echo hello | {SSSF} outbox propose notes/hello.md", "a")
    assert (result.status, result.outcomes) == (0, {}), result.err
    assert fenced.sssf("outbox", "flush").status == 0 and fenced.read("notes/hello.md") == "hello\n"


def test_the_flag_overrides_the_config_and_holds_for_a_resume(fenced):
    assert fenced.exec("touch ~/notes/a", "a", "--no-fence").status == 0
    agent = {"name": "a", **scripted("test -e lib/mended || exit 1\ntouch ~/notes/b\n" + reply())}
    fenced.configure({"agents": [agent], "workflows": {"w": [{"name": "p", "agent": "a"}]}})
    failed = fenced.sssf("run", "w", "x", "--id", "r1", "--fence")
    assert failed.status == 1 and "fenced" in failed.err
    fenced.write("lib/mended", "")
    assert fenced.sssf("resume", "r1").status == 0 and not fenced.has("../home/notes/b")
