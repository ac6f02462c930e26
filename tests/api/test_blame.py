"""`sssf blame` and the Agent Trace record, through git's ways of moving work about."""

import uuid
from datetime import datetime

import pytest

from support import reply, scripted, wait_for


def run_of(repo, script, *options):
    return repo.exec(script, "anyone", *options).json["run_id"]


def blamed(repo, path):
    return {row["text"]: row["run_id"] for row in repo.sssf("blame", path, "--json").lines if "run_id" in row}


def test_lines_are_followed_through_edits_a_rebase_a_rename_and_retention(repo):
    repo.sh("git switch -qc feature")
    first = run_of(repo, "sed -i 's/^line 5$/one\\ntwo/' lib/cart.py")
    repo.sh("sed -i 's/^two$/mine/' lib/cart.py; git commit -qam feature")
    second = run_of(repo, "echo three >> lib/cart.py")
    repo.sh("git commit -qa --amend --no-edit; git switch -q main; sed -i '1i top' lib/cart.py; git commit -qam main")
    repo.sh("git switch -q feature; git rebase -q main; git mv lib/cart.py 'lib/bäs\"ket.py'; git commit -qm rename")
    repo.configure("retention: {max_age_days: 0.000001}\nagents: [{name: anyone}]")
    run_of(repo, "true")
    assert repo.sssf("gc").status == 0 and "retention has dropped" in repo.sssf("log", first).err
    assert blamed(repo, 'lib/bäs"ket.py') == {"one": first, "three": second}
    assert f"[1] run {first}\n    program:   sed -i" in repo.sssf("blame", 'bäs"ket.py', cwd="lib").out


def test_moving_a_file_is_not_writing_it(repo):
    first = run_of(repo, "echo one >> lib/cart.py")
    second = run_of(repo, "mv lib/cart.py lib/basket.py; sed -i '1i two' lib/basket.py")
    assert blamed(repo, "lib/basket.py") == {"one": first, "two": second}


def test_of_two_tasks_with_the_same_lines_the_one_that_landed_is_named(repo):
    landed, dropped = (run_of(repo, "echo same >> lib/tax.py", "--worktree") for _ in range(2))
    assert repo.sssf("land", landed, "--yes").status == repo.sssf("drop", dropped, "--yes").status == 0
    assert blamed(repo, "lib/tax.py") == {"same": landed}
    assert repo.sssf("show", landed, "--agent-trace").json["files"][0]["path"] == "lib/tax.py"
    assert repo.sssf("show", dropped, "--agent-trace").json["files"] == []


def test_my_edit_during_a_run_is_mine_and_the_live_run_s_lines_are_its_own(repo):
    run = repo.start("echo agent >> lib/cart.py; touch $READY; until [ -e $OUT/go ]; do sleep 0.05; done", "coder")
    repo.sh("sed -i '1i mine' lib/cart.py")
    assert list(wait_for(lambda: blamed(repo, "lib/cart.py"))) == ["agent"]
    repo.sh("touch ../go")
    run.communicate()
    assert list(blamed(repo, "lib/cart.py")) == ["agent"]


@pytest.mark.parametrize(("path", "said"), [("lib", "not a file"), ("gone", "not a file"), ("bytes", "binary")])
def test_what_has_no_lines_is_refused(repo, path, said):
    repo.write("bytes", b"\0")
    result = repo.sssf("blame", path)
    assert result.status == 2 and said in result.err


def test_the_agent_trace_record(repo):
    builder = scripted("sed -i '2a one\\ntwo' lib/cart.py; echo three >> lib/cart.py; rm lib/tax.py\n" + reply())
    agents = [{"name": "builder", "model": "acme/m1", **builder}]
    repo.configure({"agents": agents, "workflows": {"w": [{"name": "build", "agent": "builder"}]}})
    repo.sssf("run", "w", "a private wish")
    repo.sh("sed -i '1i mine' lib/cart.py")
    result = repo.sssf("show", "last", "--agent-trace")
    record = result.json
    ranges = [{"start_line": 4, "end_line": 5}, {"start_line": 34, "end_line": 34}]
    conversation = {"contributor": {"type": "ai", "model_id": "acme/m1"}, "ranges": ranges}
    assert record["files"] == [{"path": "lib/cart.py", "conversations": [conversation]}]
    assert (
        record["version"] == "0.1.0" and uuid.UUID(record["id"]) and datetime.fromisoformat(record["timestamp"]).tzinfo
    )
    assert record["metadata"]["dev.sssf"]["deleted"] == ["lib/tax.py"]
    assert "vcs" not in record and "wish" not in result.out and "sed" not in result.out
    repo.commit()
    assert repo.sssf("show", "last", "--agent-trace").json["vcs"]["revision"] == repo.git("rev-parse", "HEAD").strip()
