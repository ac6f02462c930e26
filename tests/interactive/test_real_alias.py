"""The real CLIs under the alias, against the scripted model. Run with `make test-agents`."""

import json

import pytest
from real_clis import Clis

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(400)]
PRINT = {
    "claude": ["-p", "Raise the rate", "--model", "sonnet", "--allowedTools", "Bash,EnterWorktree"],
    "codex": ["-m", "gpt-5.5", "-s", "danger-full-access", "exec", "Raise the rate"],
    "pi": ["--thinking", "high", "-p", "Raise the rate"],
}
RAISE = {"shell": "echo 'RATE = 3' > lib/tax.py"}


@pytest.mark.parametrize("cli", PRINT)
def test_print_mode_with_a_pipe_and_then_a_hand_back(repo, cli):
    clis = Clis(repo)
    prefix = clis.prefix([RAISE, {"say": "It is raised."}])
    result = repo.sssf(cli, "--worktree", *PRINT[cli], stdin=b"the piped heron", prefix=prefix)
    assert (result.status, result.out.strip()) == (0, "It is raised.") and "piped heron" in clis.requests()[0]
    model = json.loads(clis.requests()[0])["model"]
    repo.sh("echo 'RATE = 2' > lib/tax.py; git commit -qam two")
    assert repo.sssf("land", "last", "--yes").status == 1
    mended = repo.sssf("hand-back", "last", prefix=clis.prefix([RAISE, {"say": "It is mended."}]))
    request = clis.requests()[0]
    assert mended.status == 0 and "It is raised." in request and json.loads(request)["model"] == model, mended.err
    assert repo.sssf("land", "last", "--yes").status == 0 and repo.read("lib/tax.py") == "RATE = 3\n"


@pytest.mark.parametrize(
    ("cli", "flags", "first"),
    [("claude", ["-w", "feat"], []), ("claude", [], [{"tool": ["EnterWorktree", {}]}]), ("codex", ["--worktree"], [])],
)
def test_the_boundary_goes_into_its_own_worktree(repo, cli, flags, first):
    steps = [*first, {"shell": "echo pass > exam/grade.py"}, {"say": "Done."}]
    result = repo.sssf(cli, "--json", *PRINT[cli], *flags, prefix=Clis(repo).prefix(steps))
    (change,) = result.json["followed"][0]["phases"][0]["changes"]
    assert (result.status, change["path"], change["outcome"]) == (3, "exam/grade.py", "restored"), result.err


@pytest.mark.parametrize("command", [["claude", *PRINT["claude"]], ["run", "prompt", "-"]])
def test_claude_starts_where_its_managed_settings_refuse_our_plugin(repo, command):
    repo.configure({"defaults": {"coding_agent": "claude_code"}})
    repo.write("../managed/managed-settings.json", '{"disableSideloadFlags": true}')
    clis = Clis(repo)
    bwrap, *words = clis.prefix([{"say": '{"status": "success"}'}])
    own_etc = ["--tmpfs", "/etc", "--ro-bind", "/etc/passwd", "/etc/passwd"]
    words[3:3] = [*own_etc, "--ro-bind", f"{clis.scratch}/managed", "/etc/claude-code"]
    result = repo.sssf(*command, stdin=b"the piped heron", prefix=[bwrap, *words])
    assert result.status == 0 and "success" in result.out and "refuses --plugin-dir" in result.err, result.err
    assert "piped heron" in clis.requests()[0] and "you may write" in clis.requests()[0]
