"""What a run may spend, what it is recorded to have spent, and waiting for a provider."""

import json
import os

import pytest

from sssf.core.agents import rate_limits
from sssf.core.config.model import Agent, Defaults
from sssf.core.workflow import budget
from support import scripted

COST = {"max_run_cost": 1}
TOKENS = {"max_run_tokens": 1000}


@pytest.mark.parametrize(
    ("limits", "has_cost", "has_tokens", "timeout", "advice"),
    [
        ({}, False, False, None, ""),
        (COST, True, True, None, ""),
        (COST, False, True, 60, "Set max_run_tokens"),
        (COST | TOKENS, False, True, None, ""),
        (TOKENS, True, False, None, "Set max_run_cost"),
        (COST | TOKENS, False, False, None, "timeout_seconds"),
        (COST, False, False, 60, ""),
    ],
)
def test_an_agent_runs_only_if_some_limit_can_end_it(limits, has_cost, has_tokens, timeout, advice):
    problem = budget.unbounded(Defaults(**limits), Agent(name="a", timeout_seconds=timeout), has_cost, has_tokens)
    assert advice in problem and bool(advice) == bool(problem)


@pytest.mark.parametrize(
    ("error", "passes"),
    [
        ("exceeded retry limit, last status: 429 Too Many Requests", True),
        ("You've hit your limit · resets 3am", True),
        ('529 {"type":"overloaded_error"}', True),
        ('429 {"code":"insufficient_quota"}', False),
        ("401 invalid key, request 84291", False),
    ],
)
def test_which_errors_are_waited_for(error, passes):
    assert rate_limits.is_rate_limit(error) == passes


def test_the_waits_grow_and_add_up_to_the_bound():
    waits = list(rate_limits.waits(3600))
    assert sum(waits) == pytest.approx(3600) and waits[0] <= 30 < waits[1] and max(waits) <= 600


@pytest.fixture
def pi(repo, tmp_path, monkeypatch):
    """Sets up a workflow `w` of two phases, for a stand-in whose processes each give the next of these messages."""

    def set_up(*messages, **defaults):
        for number, message in enumerate(messages):
            whole = {"role": "assistant", "provider": "p", "model": "usual", "content": "done", **message}
            events = [{"type": "message_end", "message": whole}, {"type": "agent_settled"}]
            repo.write(f"../turns/{number}", "".join(f"{json.dumps(event)}\n" for event in events))
        script = '[ "$1" = --version ] && exit\necho "$@" >> $OUT/argv; set -- $OUT/turns/*; cat $1; rm $1'
        repo.write("../bin/pi", f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin/pi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
        steps = [{"name": "one", "agent": "builder"}, {"name": "two", "agent": "builder", "model": "strong"}]
        repo.configure({"defaults": {"coding_agent": "pi", **defaults}, "workflows": {"w": steps}})

    return set_up


def used(tokens, cost):
    return {"usage": {"input": tokens, "cost": {"total": cost}}}


LIMITED = {"stopReason": "error", "errorMessage": "429 slow down"}


def test_a_model_with_no_price_stops_a_run_that_only_cost_limits(repo, pi):
    pi(used(10, 0), used(10, 0), **COST)
    result = repo.sssf("run", "w", "x", "--json")
    assert (result.status, result.phases) == (1, [("one", "fail")]) and "max_run_tokens" in result.phase["error"]


def test_tokens_are_counted_across_phases_and_a_partly_known_cost_is_null(repo, pi):
    pi(used(600, 0.25), used(600, 0), **COST, **TOKENS)
    result = repo.sssf("run", "w", "x", "--json")
    assert "has used 1,200 tokens" in result.phase["error"]
    assert [phase["cost"] for phase in result.json["phases"]] == [0.25, None]
    row = repo.sssf("runs", "--json").json
    assert (row["cost"], row["tokens"], row["models"]) == (None, 1200, ["p/usual", "strong"])
    assert "p/usual, strong" in repo.sssf("runs").out and "p/usual, strong" in repo.sssf("show", "last").out


def test_a_command_has_no_known_cost_and_a_check_costs_nothing(repo):
    repo.configure({"checks": {"test": "true"}})
    assert repo.sssf("exec", "--json", "--", "true").phase["cost"] is None
    assert repo.sssf("run", "quality", "x", "--json").phase["cost"] == 0
    assert [row["cost"] for row in repo.sssf("runs", "--json").lines] == [0, None]


def test_a_limit_that_cannot_count_an_agent_is_refused_before_it_starts(repo):
    repo.configure({"defaults": COST, "agents": [{"name": "builder", **scripted("touch ran")}]})
    result = repo.sssf("run", "prompt", "x")
    assert result.status == 2 and "max_run_tokens" in result.err and not repo.has("ran")


def test_the_chosen_model_is_every_phase_s_and_holds_for_a_resume(repo, pi):
    pi(used(1, 0.5), {"stopReason": "error", "errorMessage": "401"}, used(1, 0.25))
    assert repo.sssf("run", "w", "x", "--model", "chosen").status == 1
    assert repo.sssf("resume", "last").status == 0
    assert repo.read("../argv").count("--model chosen") == 3
    row = repo.sssf("runs", "--json").json
    assert (row["cost"], row["models"]) == (0.75, ["chosen"])


def test_a_rate_limit_is_waited_for_within_the_bound(repo, pi):
    pi(LIMITED, used(1, 0.5), LIMITED, LIMITED, used(1, 0.5), rate_limit_wait_seconds=0.1)
    result = repo.sssf("run", "w", "x", "--json")
    assert result.phases == [("one", "success"), ("two", "fail")]
    assert "outlasted rate_limit_wait_seconds" in result.phase["error"] and repo.has("../turns/4")


def test_wait_takes_several_runs_and_exits_with_the_worst_status(repo):
    scripts = ("true", "touch exam/new", "false")
    runs = [repo.exec(script).json["run_id"] for script in scripts]
    waited = repo.sssf("wait", *runs, "--json")
    assert (waited.status, [report["run_id"] for report in waited.lines]) == (3, runs)
    assert repo.sssf("wait", runs[0], "nothing").status == 2


def test_unsupported_keys_are_one_line_at_a_run_and_each_named_by_check(repo):
    repo.configure("defaults:\n" + "".join(f"  zz{number}: 1\n" for number in range(19)))
    [line] = [line for line in repo.sssf("exec", "--", "true").err.splitlines() if "not supported" in line]
    assert "zz0, zz1, zz2, zz3, zz4 and 14 more" in line
    assert sum("not supported" in text for text in repo.sssf("check", "--json").json["warnings"]) == 19
