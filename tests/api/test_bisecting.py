"""`sssf bisect`."""

import os
import shutil
import sys

import pytest
from phases import in_a_phase, write_for_the_agent

from sssf.core.api.bisecting import first_failing
from sssf.core.sandbox.availability import fence_problem
from sssf.core.store.state.checkpoints import Moment


@pytest.mark.quick
@pytest.mark.parametrize("broken", range(1, 35))
def test_it_takes_few_tries(broken):
    tried = []
    found = first_failing(range(1, 34), lambda number: tried.append(number) or number >= broken)
    assert found == ((broken, []) if broken < 34 else None)
    assert len(tried) == len(set(tried)) <= 7


@pytest.mark.quick
def test_those_that_cannot_be_tested_are_passed_over_and_named():
    assert first_failing(range(1, 10), lambda number: None if number in (1, 4, 5, 9) else number >= 5) == (6, [4, 5])


def calls(repo, *scripts):
    def body(phase):
        write_for_the_agent(phase)
        for script in scripts:
            phase.checkpoint(Moment.TOOL, script)
            phase.attribute_to(script)
            repo.sh(script)
        phase.view.expect_writes()

    in_a_phase(repo, body, agent="anyone")


@pytest.fixture(params=["in place", "elsewhere"])
def is_in_place(request, repo, monkeypatch):
    """Elsewhere, there is no bubblewrap."""
    if request.param == "elsewhere":
        repo.write("../bin/bwrap", "#!/bin/sh\nexit 1\n")
        repo.sh("chmod +x ../bin/bwrap")
        monkeypatch.setenv("PATH", str(repo.root.parent / "bin"), prepend=os.pathsep)
    elif fence_problem():
        pytest.skip("needs bubblewrap")
    return request.param == "in place"


def test_it_names_the_call_and_leaves_my_tree_alone(repo, is_in_place):
    repo.sh(
        "echo node_modules >> .gitignore; git commit -qam ignore; mkdir node_modules; echo tool > node_modules/tool"
    )
    calls(repo, "echo a > lib/a", "echo 'RATE = 2' > lib/tax.py", "rm lib/a", "mkdir lib/b; echo b > lib/b/b")
    repo.sh("echo 'RATE = 1' > lib/tax.py; echo later > lib/later")
    before = repo.everything()
    check = (
        "test -s ../node_modules/tool && ! test -e later -o -e left && git log -1 && touch left ../node_modules/left"
        " && grep 'RATE = 1' tax.py || { echo wrong rate; rm -r ../notes; exit 1; }"
    )
    result = repo.sssf("bisect", "r1", "--json", "--", "sh", "-c", check, cwd="lib")
    found = result.json
    assert result.status == 0 and (found["checkpoint"], found["paths"]) == ("4", ["lib/tax.py"]), result.err
    assert (found["label"], found["call"]) == ("echo 'RATE = 2' > lib/tax.py", "3") and "wrong rate" in found["output"]
    assert repo.everything() == before and not os.listdir(repo.state / "bisect/copies")


def test_an_editable_install_imports_the_copy_or_is_refused(repo, is_in_place):
    repo.sh(f"echo .venv >> .gitignore; git commit -qam ignore; {sys.executable} -m venv --without-pip .venv")
    repo.sh(f"echo {repo.root}/lib > $(echo .venv/lib/*/site-packages)/shop.pth")
    calls(repo, "echo '# a' >> lib/cart.py", "echo 'RATE = 2' > lib/tax.py", "echo '# b' >> lib/cart.py")
    result = repo.sssf("bisect", "r1", "--", ".venv/bin/python", "-c", "import tax; assert tax.RATE == 1")
    if is_in_place:
        assert "first fails at checkpoint 4" in result.out and "AssertionError" in result.out, result.err
    else:
        assert result.status == 1 and "(shop.pth), so a copy at another path would not be tested" in result.err


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_build_of_another_checkpoint_is_not_taken_for_this_one_s(repo):
    repo.write("Makefile", "test: out/rate\n\tgrep 1 out/rate\nout/rate: lib/tax.py\n\tcp lib/tax.py out/rate\n")
    repo.sh("git add Makefile; git commit -qm make; mkdir out; make")
    calls(repo, "touch lib/a", "echo 'RATE = 2' > lib/tax.py", "touch lib/b")
    assert repo.sssf("bisect", "r1", "--json", "--", "make").json["paths"] == ["lib/tax.py"]


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["--", "true"], 1, "passes at the end"),
        (["--", "false"], 1, "fails already at the start"),
        (["--timeout", "2", "--", "sh", "-c", "! test -e lib/a || sleep 100"], 0, "fails, by timing out"),
        (["--", "sh", "-c", "exit 125"], 1, "none could be tested"),
        (["--", "no-such-program"], 2, "command not found"),
        (["--", "./no-such-script"], 2, "could not start"),
    ],
)
def test_other_endings(repo, command, status, said):
    calls(repo, "touch lib/a")
    result = repo.sssf("bisect", "r1", *command)
    assert result.status == status and said in result.out + result.err
