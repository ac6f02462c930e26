import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import SSSF


def permit(repo, **fields):
    rules = {"version": 1, "demo_id": "d1", "write_roots": ["lib/"], "forbidden_globs": ["**/*.key"], **fields}
    repo.write("permits.json", json.dumps(rules, indent="\t").encode("utf-8-sig"))


def listed(repo):
    return {line["relpath"]: line["status"] for line in repo.sssf("outbox", "list", "--json").lines}


def propose(repo, path, content=b"x"):
    return repo.sssf("outbox", "propose", path, "--json", stdin=content)


def test_every_write_becomes_a_record_and_the_tree_is_untouched(repo):
    permit(repo)
    repo.sh("echo mine >> lib/tax.py")
    before = repo.everything()
    does = r"git diff > lib/seen; echo more >> lib/tax.py; rm lib/cart.py; printf '\0\377' > lib/b; touch top lib/a.key; ln -s ../exam lib/l"
    result = repo.exec(does, "anyone", "--outbox")
    expected = dict.fromkeys(["lib/seen", "lib/tax.py", "lib/cart.py", "lib/b"], "queued") | dict.fromkeys(
        ["top", "lib/a.key", "lib/l"], "rejected"
    )
    assert (result.status, result.phase["denial"], result.outcomes) == (3, "PATH_BLOCKED", expected)
    assert listed(repo) == expected and repo.everything()[0] == before[0]
    assert repo.sssf("outbox", "flush", "--all").status == 0
    assert repo.read("lib/tax.py") == "RATE = 1\nmine\nmore\n" and "+mine" in repo.read("lib/seen")
    assert (repo.root / "lib/b").read_bytes() == b"\0\xff" and not repo.has("lib/cart.py")
    assert repo.sssf("why", "lib/b", "--json").lines[0]["approver"] == "op@example.com"
    assert repo.sssf("undo", "--yes").status == 0
    assert repo.files() == before[0] and listed(repo) == expected
    assert not list((repo.state / "copies").iterdir())


def test_with_no_permit_the_boundary_decides(repo):
    assert repo.exec("mkdir lib/d; touch lib/d/a", "coder", "--outbox").status == 0
    result = repo.exec("touch top", "coder", "--outbox")
    assert result.outcomes == {"top": "rejected"}
    assert listed(repo) == {"lib/d/a": "queued", "top": "rejected"}


def test_an_outbox_phase_in_a_workflow(repo):
    agent = {"name": "a", "command": ["sh", "-c", "touch lib/a $SSSF_HANDOFF_DIR/note"]}
    repo.configure({"agents": [agent], "workflows": {"w": [{"name": "p", "agent": "a", "outbox": True}]}})
    assert repo.sssf("run", "w", "x", "--json").outcomes == {"lib/a": "queued"} and not repo.has("lib/a")


@pytest.mark.parametrize(
    "path",
    [
        "top",
        "lib/../top",
        "/etc/x",
        "lib\\..\\top",
        "lib/link/x",
        "lib/file",
        "lib/.git/config",
        "lib-x/a",
        "lib/a.key",
        "lib/",
        "lib/.env",
    ],
)
def test_nothing_leads_out_of_a_write_root(repo, path):
    permit(repo)
    repo.sh("ln -s ../notes lib/link; ln -s ../notes/todo.md lib/file")
    before = repo.files()
    result = propose(repo, path)
    assert (result.status, result.json["denial"], listed(repo)) == (3, "PATH_BLOCKED", {path: "rejected"})
    assert repo.sssf("outbox", "flush", result.json["id"]).status == 3 and repo.files() == before
    assert len(repo.sssf("breaches", "--json").lines) == 1


def test_flush_takes_the_oldest_and_checks_again(repo):
    permit(repo)
    ids = [propose(repo, path).json["id"] for path in ("lib/a", "lib/tax.py", "lib/d/c", "lib/e")]
    assert repo.sssf("outbox", "flush", "--json").json["relpath"] == "lib/a"
    repo.write("lib/tax.py", "mine")
    stale = repo.sssf("outbox", "flush", ids[3], ids[1])
    assert stale.status == 1 and "has changed since" in stale.err
    assert repo.read("lib/tax.py") == "mine" and not repo.has("lib/e")
    repo.sh("ln -s ../notes lib/d")
    assert repo.sssf("outbox", "flush", ids[2]).status == 3
    permit(repo, write_roots=["notes/"])
    assert repo.sssf("outbox", "flush", ids[3], "--json").json["denial"] == "PATH_BLOCKED"
    assert repo.sssf("outbox", "discard", ids[1]).status == 0 and listed(repo)["lib/tax.py"] == "discarded"


def test_max_flush_holds_in_a_race_and_against_edited_receipts(repo):
    permit(repo, max_flush=2)
    for number in range(6):
        propose(repo, f"lib/n{number}")
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: repo.sssf("outbox", "flush"), range(6)))
    assert sorted(result.status for result in results) == [0, 0, 3, 3, 3, 3]
    assert len(list(repo.root.glob("lib/n*"))) == json.loads(repo.read(".sssf/flushed.json"))["count"] == 2
    repo.sh("rm .sssf/flushed.json; sed -i s/flushed/queued/ .sssf/outbox.jsonl")
    assert "FLUSH_LIMIT" in repo.sssf("outbox", "flush").err
    permit(repo, max_flush=1, demo_id="d2")
    propose(repo, "lib/fresh")
    assert repo.sssf("outbox", "flush", "--json").json["relpath"] == "lib/fresh"


def test_the_permit_s_veto_applies_to_every_run(repo):
    permit(repo)
    assert repo.exec("touch a.key top", "anyone").breaches == {"a.key": "forbidden"}


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"write_root": []}', "Did you mean `write_roots`"), ('{"version": 2}', "Upgrade"), ("{", "permits.json:1")],
)
def test_a_bad_permit(repo, text, words):
    repo.write("permits.json", text)
    result = propose(repo, "lib/a")
    assert result.status == 2 and words in result.err


def test_a_file_cannot_replace_a_folder_whose_content_was_not_let_go(repo):
    permit(repo)
    repo.sh("mkdir lib/d lib/e; touch lib/d/a.key lib/e/plain")
    repo.exec("rm -r lib/d lib/e; touch lib/d lib/e", "coder", "--outbox")
    ids = {line["relpath"]: line["id"] for line in repo.sssf("outbox", "list", "--json").lines}
    assert "still holds lib/d/a.key" in repo.sssf("outbox", "flush", ids["lib/d"]).err and repo.has("lib/d/a.key")
    assert repo.sssf("outbox", "flush", ids["lib/e/plain"], ids["lib/e"]).status == 0 and repo.read("lib/e") == ""
    assert ".sssf" not in repo.git("status", "--porcelain")


def test_a_run_s_records_are_flushed_together_and_a_part_is_pointed_out(repo):
    first = repo.exec("touch lib/a lib/b lib/c", "coder", "--outbox").json["run_id"]
    repo.exec("touch lib/later", "coder", "--outbox")
    assert f"2 queued records of run {first}" in repo.sssf("outbox", "flush").err
    whole = repo.sssf("outbox", "flush", "--run", first[:6], "--json")
    assert ([line["relpath"] for line in whole.lines], whole.err) == (["lib/b", "lib/c"], "")
    assert not repo.has("lib/later") and repo.sssf("outbox", "flush", "--run", first).status == 1


def test_the_files_for_readers_are_written_through_no_link(repo):
    repo.sh("mkdir .sssf; echo mine > ../elsewhere; ln -s ../../elsewhere .sssf/outbox.jsonl")
    assert propose(repo, "lib/a").status == 0 and repo.read("../elsewhere") == "mine\n"
    assert "lib/a" in repo.read(".sssf/outbox.jsonl")


def test_an_agent_cannot_decide_on_a_record(repo):
    name = propose(repo, "lib/a").json["id"]
    assert repo.exec(f"{SSSF} outbox discard {name}").status == 1 and listed(repo) == {"lib/a": "queued"}
