"""A rehearsal runs the config's test, and a failed one leads to another draft."""

import os

import pytest

from sssf.core.sandbox.bubblewrap import sandbox_problem
from support import reply, scripted


@pytest.fixture(autouse=True)
def sandbox():
    if problem := sandbox_problem():
        (pytest.fail if os.environ.get("SSSF_TEST_SANDBOX") else pytest.skip)(problem)


def staged(repo, builder, test=None, commands=()):
    script = f'echo "$PROMPT" > $OUT/$SSSF_PHASE\n{builder}\n{reply(commands=list(commands))}'
    config = {
        "agents": [{"name": "scout", **scripted(reply())}, {"name": "builder", **scripted(script)}],
        "checks": {"test": test} if test else {},
        "grants": {"g": {"role": "rehearsal", "writable_paths": ["lib/"], "allowed_bins": ["sh"]}},
        "committers": ["op@example.com"],
    }
    repo.configure(config)
    return repo.sssf("run", "staged", "x", "--id", "r", "--json")


def test_a_red_test_goes_back_to_the_builder_with_its_draft(repo):
    builder = "if [ -e lib/kept ]; then echo fine > lib/new; else touch lib/kept; echo BROKEN > lib/new; fi"
    test = "echo x > report.txt; test -e lib/made && ! grep -r BROKEN lib"
    result = staged(repo, builder, test, [["sh", "-c", ": > lib/made"]])
    assert result.status == 0, result.err
    assert result.phases[2:] == [("rehearse", "fail"), ("redraft_1", "success"), ("rehearse_2", "success")]
    assert "lib/new:BROKEN" in repo.read("../redraft_1")
    patch = repo.sssf("diff", "r").out
    page = repo.sssf("show", "r", "--markdown").out
    assert "+fine" in patch and "+fine" in page and "3 files changed" in page
    assert f"sssf proposal commit {result.json['proposal']}" in page
    assert repo.sssf("proposal", "commit", "r").status == 0
    assert repo.git("show", "--format=", "--name-only").split() == ["lib/kept", "lib/made", "lib/new"]
    assert "Sssf-Check: test" in repo.git("log", "-1")
    assert repo.sssf("diff", "r").out == patch


def test_a_proposal_that_stays_red_cannot_land(repo):
    result = staged(repo, "echo BROKEN > lib/new", "! grep -r BROKEN lib")
    assert result.status == 1 and result.phases[-1] == ("rehearse_3", "fail")
    assert repo.sssf("proposal", "commit", "r").status == 3 and not repo.has("lib/new")
    assert repo.sssf("proposal", "rehearse", "r").status == 1


def test_a_check_that_cannot_start_goes_to_no_agent(repo):
    result = staged(repo, "touch lib/new", "no-such-program")
    assert result.phases[-1] == ("rehearse", "fail") and "could not start" in result.phase["error"]


def test_a_rehearsal_of_nothing_is_called_untested(repo):
    assert "untested" in staged(repo, "touch lib/new").phase["warnings"][0]
    assert "untested" in repo.sssf("show", "r", "--markdown").out
