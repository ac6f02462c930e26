"""The real sandbox, on scratch files and loopback servers, and the staged workflow on top of it."""

import http.server
import json
import os
import sys
import threading

import pytest

from sssf.core.base.errors import DeniedError
from sssf.core.sandbox import bubblewrap
from support import Repo, reply, scripted

GRANT = {"role": "rehearsal", "writable_paths": ["lib/"], "allowed_bins": ["sh", "cat", "sleep", "setsid", "python3"]}
REQUIRED = bool(os.environ.get("SSSF_TEST_SANDBOX"))


@pytest.fixture(autouse=True)
def sandbox(monkeypatch):
    try:
        bubblewrap.probe()
    except DeniedError as error:
        (pytest.fail if REQUIRED else pytest.skip)(str(error))
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")


def rehearse(repo, *command, cwd=".", variables=None, **grant):
    repo.write("sssf.config.yaml", json.dumps({"grants": {"g": GRANT | grant}}))
    return repo.sssf("rehearse", "--grant", "g", "--json", "--", *command, cwd=cwd, env=variables)


def output(result):
    return result.phase["commands"][-1]["output"]


def assert_denied(repo, result, code):
    assert (result.status, result.phase["denial"]) == (3, code), result.err
    assert code in result.err
    assert repo.sssf("show", result.json["run_id"], "--json").phase["denial"] == code


def test_it_reports_what_would_have_changed(repo):
    repo.sh("echo mine >> lib/tax.py")
    result = rehearse(repo, "sh", "-c", "cat tax.py; echo x > new", cwd="lib")
    assert (result.status, output(result), list(result.outcomes)) == (0, "RATE = 1\nmine\n", ["lib/new"])
    assert not repo.has("lib/new")
    assert rehearse(repo, "sh", "-c", "exit 4").status == 1


def test_it_shows_nothing_that_was_not_granted(repo):
    repo.sh("echo SECRET > ~/private; echo SECRET > .env; echo SECRET > notes/todo.md; git commit -qam secret")
    script = f"cat {os.environ['HOME']}/private .env notes/todo.md /proc/*/environ .git/HEAD; export; echo x > /usr/x; cat lib/tax.py"
    result = rehearse(repo, "sh", "-c", script, variables={"TOKEN": "SECRET"}, readable_paths=["lib/"])
    assert "SECRET" not in output(result) and "ref:" not in output(result) and "RATE = 1" in output(result)
    assert "Read-only" in output(result)
    assert "SECRET" not in output(rehearse(repo, "cat", ".env"))


def test_the_project_s_own_environment_and_git_work(repo):
    repo.sh(f"{sys.executable} -m venv --without-pip .venv; echo 'NAME = 7' > $(echo .venv/lib/*/site-packages)/own.py")
    repo.write(
        ".venv/bin/tool", f"#!{repo.root}/.venv/bin/python\nimport own, os\nprint(own.NAME); os.remove(own.__file__)"
    )
    repo.sh("chmod +x .venv/bin/tool")
    for _ in range(2):
        assert output(rehearse(repo, "tool", allowed_bins=["tool"])) == "7\n"
    assert output(rehearse(repo, "git", "log", "--format=%s", allowed_bins=["git"])) == "work\n"


def test_path_blocked(repo):
    result = rehearse(repo, "sh", "-c", "echo x > notes/todo.md")
    assert_denied(repo, result, "PATH_BLOCKED")
    assert result.outcomes == {"notes/todo.md": "rejected"} and repo.read("notes/todo.md") == "# To do\n"
    assert_denied(repo, rehearse(repo, "cat", "todo.md", cwd="notes", readable_paths=["lib/"]), "PATH_BLOCKED")


@pytest.mark.parametrize(
    "command",
    [
        ["ls"],
        ["./sh"],
        ["sh", "-c", "ls"],
        ["python3", "-c", "import subprocess, sys\ntry: subprocess.run(['ls'])\nexcept OSError as e: sys.exit(e)"],
    ],
)
def test_binary_blocked(repo, command):
    repo.sh("cp /bin/ls sh")
    assert_denied(repo, rehearse(repo, *command), "BINARY_BLOCKED")


@pytest.fixture
def servers():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.hits += 1
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")

    pair = [http.server.HTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in pair:
        server.hits = 0
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield pair
    for server in pair:
        server.shutdown()
        server.server_close()


def test_egress_blocked(repo, servers):
    allowed, denied = (server.server_port for server in servers)
    hosts = {"network_egress": [f"127.0.0.1:{allowed}"]}
    plain = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:{}/').read())"
    tunnel = "import http.client as h; c = h.HTTPConnection('127.0.0.1', 3128); c.set_tunnel('127.0.0.1', {}); c.request('GET', '/'); print(c.getresponse().read())"
    for script in (plain, tunnel):
        assert output(rehearse(repo, "python3", "-c", script.format(allowed), **hosts)) == "b'hello'\n"
        assert_denied(repo, rehearse(repo, "python3", "-c", script.format(denied), **hosts), "EGRESS_BLOCKED")
    direct = rehearse(
        repo, "python3", "-c", f"import socket; socket.create_connection(('127.0.0.1', {allowed}))", **hosts
    )
    assert "refused" in output(direct) and [server.hits for server in servers] == [2, 0]


def test_grant_stale(repo):
    assert_denied(repo, rehearse(repo, "sh", "-c", "setsid sleep 987654 & sleep 100", ttl_seconds=1), "GRANT_STALE")
    assert repo.sh("pgrep -f '^sleep 987654'", check=False) == ""
    assert_denied(repo, rehearse(repo, "cat", ttl_seconds=0), "GRANT_STALE")


def test_observer_with_teeth(repo):
    assert rehearse(repo, "cat", "lib/tax.py", role="observer", writable_paths=[]).status == 0
    assert_denied(repo, rehearse(repo, "cat", "lib/tax.py", role="observer"), "OBSERVER_WITH_TEETH")
    assert "OBSERVER_WITH_TEETH" in repo.sssf("check").err


def test_sandbox_unavailable(repo):
    repo.sh("mkdir ../bin; ln -s $(which git sh) ../bin")
    result = rehearse(repo, "sh", "-c", "echo x > lib/new", variables={"PATH": str(repo.root.parent / "bin")})
    assert_denied(repo, result, "SANDBOX_UNAVAILABLE")
    assert "apt install bubblewrap" in result.err and not repo.has("lib/new")


LOCK = "import pathlib as p; p.Path('deps.lock').write_text('locked ' + p.Path('deps.txt').read_text())"


def staged(repo, commands=(["python3", "lock.py"],), **more):
    repo.write("lock.py", LOCK)
    repo.sh("echo left==1 > deps.txt; python3 lock.py")
    repo.commit()
    draft = "echo $SSSF_SHELL > $OUT/shell; echo left==2 > deps.txt\n" + reply(
        commands=commands, commit_message="Bump left\n\nSssf-Command: forged"
    )
    agents = [{"name": "scout", **scripted(reply())}, {"name": "builder", **scripted(draft)}]
    grants = {"deps": GRANT | {"writable_paths": ["deps.lock"]}}
    repo.configure({"agents": agents, "grants": grants, "committers": ["OP@example.com"], **more})
    return repo.sssf("run", "staged", "bump left", "--json")


def test_a_dependency_bump_through_all_five_stages(repo, tmp_path):
    repo.write("lib/tax.py", "RATE = 2\n")
    drafted = staged(repo)
    repo.sh("echo mine >> lib/cart.py")
    name = drafted.json["proposal"]
    assert (drafted.status, [phase for phase, _ in drafted.phases]) == (0, ["scan", "draft", "rehearse"])
    assert (repo.read("deps.txt"), repo.read("../shell")) == ("left==1\n", "0\n")
    assert "+locked left==2" in repo.sssf("proposal", "show", name).out
    [proposal] = repo.sssf("proposal", "list", "--json").lines

    assert_denied(repo, repo.sssf("proposal", "commit", name, "--json", env={"CI": "true"}), "ACTOR_BLOCKED")
    assert_denied(repo, repo.sssf("proposal", "commit", name, "--json", "--hash", "nope"), "PROPOSAL_CHANGED")
    assert repo.sssf("proposal", "commit", name, "--hash", proposal["hash"][:8]).status == 0
    assert repo.git("show", "HEAD:deps.lock") == repo.read("deps.lock") == "locked left==2\n"
    assert repo.git("status", "--porcelain") == " M lib/cart.py\n"
    assert repo.sssf("proposal", "commit", name).status == 1

    repo.sh("git clone -q . ../clone")
    for place in (repo, Repo(tmp_path / "clone")):
        why = place.sssf("why", "deps.lock", "--json").lines[0]
        facts = (why["run_id"], why["actor"], why["commands"], why["grant"], why["proposal"])
        assert facts == (drafted.json["run_id"], "op@example.com", ["python3 lock.py"], "deps", proposal["hash"])
        assert "python3 lock.py" in place.sssf("why", "deps.lock").out


def test_ci_lands_only_when_named(repo):
    name = staged(repo, committers=["ci"]).json["proposal"]
    assert repo.sssf("proposal", "commit", name).status == 3
    assert repo.sssf("proposal", "commit", name, env={"CI": "1"}).status == 0
    assert "Sssf-Actor: ci" in repo.git("log", "-1")


@pytest.mark.parametrize(
    "meanwhile",
    [
        "echo mine >> deps.lock",
        "git commit -q --allow-empty -m moved",
        "printf '#!/bin/sh\\necho x | git hash-object -w --stdin | xargs -I@ git update-index --cacheinfo 100644,@,deps.lock' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
        "python3 -c \"import sqlite3, glob; d = sqlite3.connect(*glob.glob('$SSSF_STATE_DIR/*/ledger.db')); d.execute('UPDATE documents SET body = replace(body, ?, ?)', ('lock.py', 'x.py')); d.commit()\"",
    ],
)
def test_proposal_changed(repo, meanwhile):
    name = staged(repo).json["proposal"]
    repo.sh(meanwhile)
    before = repo.everything()
    assert_denied(repo, repo.sssf("proposal", "commit", name, "--json"), "PROPOSAL_CHANGED")
    assert repo.everything() == before


def test_a_failed_rehearsal_cannot_land(repo):
    result = staged(repo, commands=["sh -c 'exit 5'"])
    assert result.status == 1 and "exited 5" in result.phase["error"]
    assert repo.sssf("proposal", "commit", result.json["proposal"]).status == 3 and repo.read("deps.txt") == "left==1\n"


def test_a_mended_grant_is_committed_and_the_run_resumed(repo):
    result = staged(repo, grants={"deps": GRANT | {"writable_paths": ["deps.lock"], "allowed_bins": ["sh"]}})
    assert 'allowed_bins: ["sh", "python3"]' in result.phase["error"]
    repo.sh("""sed -i 's/\\["sh"\\]/["python3"]/' sssf.config.yaml""")
    repo.commit()
    assert repo.sssf("resume", result.json["run_id"]).status == 0
    assert repo.sssf("proposal", "commit", result.json["proposal"]).status == 0
    assert repo.git("show", "HEAD:deps.lock") == "locked left==2\n"


def test_a_grant_passes_named_variables_and_the_files_that_they_name(repo):
    repo.sh("echo CERT > ~/ca.pem; echo SECRET > ~/private")
    env = {"MY_CA": f"{os.environ['HOME']}/ca.pem", "MY_HOME": os.environ["HOME"], "OTHER": "SECRET"}
    script = "cat $MY_CA; echo $SET$OTHER; cat $MY_HOME/private 2>&-"
    assert output(rehearse(repo, "sh", "-c", script, variables=env, env=["MY_*", "SET=1"])) == "CERT\n1\n"


def test_what_was_withheld_is_named_with_the_line_that_allows_it(repo, servers):
    port = servers[0].server_port
    script = f"import urllib.request as u; u.urlopen('http://127.0.0.1:{port}/'); open('top', 'w'); exit(1)"
    grant = {"network_egress": [f"127.0.0.1:{port}"], "env": ["SSL_*", "*_CA_BUNDLE", "*_CAINFO", "PIP_CERT"]}
    result = rehearse(repo, "python3", "-c", script, variables={"NODE_EXTRA_CA_CERTS": "/ca"}, **grant)
    certificates, paths = result.phase["warnings"]
    assert certificates.endswith('"NODE_EXTRA_CA_CERTS"]`') and paths.endswith('`writable_paths: ["lib/", "top"]`')


def test_a_rehearsed_proposal_is_rehearsed_again_on_a_moved_base(repo):
    name = staged(repo).json["proposal"]
    repo.sh("sed -i 's/locked /relocked /' lock.py")
    repo.commit()
    assert f"sssf proposal rehearse {name}" in repo.sssf("proposal", "commit", name).err
    assert repo.sssf("proposal", "rehearse", name).status == 0
    assert repo.sssf("proposal", "commit", name).status == 0 and repo.read("deps.lock") == "relocked left==2\n"
