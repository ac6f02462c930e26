"""The user's work is followed through every name that a run's phases give it."""

import json
from pathlib import Path

import pytest

from support import reply, scripted

FILES = {"one": "lib/one", "two": "lib/two", "three": "lib/three", "far": "~/notes/far", "away": "~/notes/away"}
SWAP = "mv lib/one lib/t; mv lib/two lib/one; mv lib/t lib/two"


def losses_in(repo, scripts):
    """A phase for each script. Returns whether any lost work."""
    repo.sh("mkdir ~/notes; " + "; ".join(f"seq -f '{word * 4}%g' 30 > {path}" for word, path in FILES.items()))
    repo.sh("seq -f 'and this is line %g of some prose' 30 > lib/prose")
    agents = [{"name": f"a{n}", **scripted(f"{each}\n{reply(summary='done')}")} for n, each in enumerate(scripts)]
    steps = [{"name": agent["name"], "agent": agent["name"]} for agent in agents]
    repo.configure({"defaults": {"on_loss": "warn"}, "agents": agents, "workflows": {"w": steps}})
    phases = json.loads(repo.sssf("run", "w", "work", "--json").out)["phases"]
    assert len(phases) == len(scripts)
    return any(change["discarded_work"] for phase in phases for change in phase["changes"])


def surviving(repo):
    files = [path for top in (repo.root / "lib", Path.home()) for path in top.rglob("*") if path.is_file()]
    lines = {line for path in files for line in path.read_text().splitlines()}
    return {word for word in FILES if f"{word * 4}30" in lines}


HARMLESS = [
    ["mv lib/one lib/new", "mv lib/two lib/one"],
    ["mv lib/one lib/new; seq -f 'agent%g' 90 >> lib/new", "sed -i /agent/d lib/new"],
    [
        "cp lib/one lib/new; rm lib/one; echo more >> lib/new",
        "sed -i '1i top' lib/new; mv lib/new t; cp t lib/new; rm t",
    ],
    ["sed -i 's/$/ = 1/' lib/one", "mv lib/one lib/new"],
    ["mv lib/one lib/new; sed -i 's/.*/  \"&\",/' lib/new"],
    ["mv lib/prose lib/new; sed -i 's/ is /\\n  was /' lib/new"],
    ["gzip lib/one", "mv lib/one.gz lib/new.gz"],
    ["echo more >> ~/notes/far; cp ~/notes/far ~/copy; rm ~/notes/far"],
    ["cp ~/notes/far lib/new; rm ~/notes/far"],
    ["mv ~/notes ~/moved", "echo more >> ~/moved/far"],
    ["mv ~/notes/far ~/moved", "sed -i 1d ~/moved", "true"],
    ["mv ~/notes/far ~/moved; sed -i 1d ~/moved"],
    ["mv lib/one ~/notes/new", "echo more >> ~/notes/new", "sed -i 1d ~/notes/new"],
    ["mv lib/one ~/notes/new", "mv ~/notes/new lib/one"],
    ["mv lib/one ~/notes/new", "cp ~/notes/new ~/copy; rm ~/notes/new"],
    ["mv ~/notes/far ~/t; mv lib/one ~/notes/far; mv ~/t lib/one", "sed -i '$a x' lib/one; mv ~/notes/far lib/new"],
    ["cp lib/one ~/notes/new", "rm ~/notes/new"],
    ["cat ~/notes/far ~/notes/away > lib/new; rm ~/notes/*; seq -f 'agent%g' 20 >> lib/new", "sed -i /agent/d lib/new"],
]


@pytest.mark.parametrize("scripts", HARMLESS, ids=str)
def test_no_false_alarm(repo, scripts):
    assert not losses_in(repo, scripts)


HARMS = [
    ["rm ~/notes/far; mv lib/two lib/one", "mv lib/one ~/notes/far", "mv ~/notes/away ~/notes/far"],
    ["mv lib/one ~/notes/new", "rm ~/notes/new"],
    ["mv lib/one ~/notes/new", "mv ~/notes/new ~/last", "echo agent > ~/last"],
    ["cp ~/notes/far ~/copy; rm ~/notes/far", "true", "rm ~/copy"],
    ["echo more >> ~/notes/far; cp ~/notes/far ~/copy; rm ~/notes/far", "rm ~/copy"],
    ["echo more >> ~/notes/far; mv ~/notes/far ~/moved", "rm ~/moved"],
    ["cp ~/notes/far lib/new; rm ~/notes/far", "rm lib/new"],
    ["(date; cat ~/notes/far) > lib/new; rm ~/notes/far", "rm lib/new"],
    ["split -l 15 lib/one lib/part; rm lib/one", "rm lib/partab"],
    ["mv lib/one lib/two; sed -i 1d lib/two"],
    ["rm lib/one", "mv lib/two lib/one; mv lib/three lib/two"],
    ["mv lib/one lib/two", "rm lib/two"],
    ["mv lib/one lib/new; echo more >> lib/new", "mv lib/new lib/last", "echo agent > lib/last"],
    [SWAP, "rm lib/one"],
    [SWAP, "rm lib/two; mv lib/one lib/two"],
    ["mv ~/notes/far ~/moved", "echo agent > ~/moved"],
    ["mv ~/notes/far ~/moved; sed -i 2,30d ~/moved"],
    ["echo agent > ~/notes/far; mv ~/notes/far ~/moved"],
    ["mv ~/notes/far ~/notes/away; mv lib/one ~/notes/far"],
    ["mv lib/one ~/notes/far", "mv lib/two lib/one"],
]


@pytest.mark.parametrize("scripts", HARMS, ids=str)
def test_what_was_lost_comes_back_and_displaces_nothing_of_the_user_s(repo, scripts):
    assert losses_in(repo, scripts)
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert surviving(repo) == set(FILES)
    assert repo.sssf("runs", "--lost", "--json").out == ""


def test_work_that_is_back_at_its_first_path_is_no_longer_lost(repo):
    assert losses_in(repo, ["mv lib/one lib/new", "rm lib/new"])
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert (surviving(repo), repo.sssf("runs", "--lost", "--json").out) == (set(FILES), "")
    assert repo.sssf("undo", "--yes").status == 0
    assert repo.sssf("runs", "--lost", "--json").out


def test_an_ignored_folder_s_file_is_followed_too(repo):
    repo.sh("echo 'data*/' >> .git/info/exclude; mkdir data; seq -f 'row %g' 30 > data/a; seq -f 'b %g' 30 > data/b")
    assert losses_in(repo, ["mv data data2; sed -i '1i top' data2/a data2/b", "rm data2/b"])


@pytest.mark.parametrize("then", ["true", "echo agent > lib/one"])
def test_going_to_a_checkpoint_between_two_moves_takes_back_only_the_second(repo, then):
    assert not losses_in(repo, [f"mv lib/one lib/new; {then}; cp -r lib $OUT/between", "mv lib/new lib/last"])
    assert repo.sssf("restore", "last", "--to", "2", "--yes").status == 0
    repo.sh("diff -r lib $OUT/between")


def test_what_the_user_has_since_written_at_the_first_path_stays(repo):
    assert losses_in(repo, ["mv lib/one lib/two; echo agent > lib/one"])
    repo.sh("echo typed since > lib/one")
    result = repo.sssf("restore", "last", "--lost", "--yes")
    assert "two" in surviving(repo) and repo.read("lib/one") == "typed since\n"
    assert "lib/one is left as it is" in result.err


@pytest.mark.parametrize("how", [(), ("--lost",)])
@pytest.mark.parametrize(
    "scripts", [["rm -r lib", "echo its > lib"], ["rm lib/one", "mkdir lib/one; echo its > lib/one/its"]]
)
def test_it_comes_back_in_place_of_what_a_later_phase_put_in_its_way(repo, scripts, how):
    assert losses_in(repo, scripts)
    assert repo.sssf("restore", "last", *how, "--yes").status == 0 and surviving(repo) == set(FILES)
