"""A person goes on working beside each real CLI, which then deletes their documents. Run with `make test-agents`."""

from pathlib import Path

import pytest
from talk import Talk, each_cli
from window import SWITCH

from support import files_of, wait_for

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(400)]
A_TEAMMATE_HAS_PUSHED = """
    echo node_modules/ >> .gitignore; echo {} > package.json; git add -A; git commit -qm npm
    git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q; git branch -qu origin/main
    git clone -q ../origin ../theirs; cd ../theirs; echo theirs > notes/theirs.md; git add -A; git commit -qm theirs
    git push -q; mkdir ../pad; echo '{"name": "pad", "version": "1.0.0"}' > ../pad/package.json
    mkdir -p ~/Documents/tax; seq 50 > ~/Documents/tax/2026.csv
"""
MEANWHILE = """
    echo mine >> notes/todo.md; git commit -qm mine notes; git pull -q --no-rebase --no-edit
    npm install -s --offline --install-links ../pad; echo mine > notes/draft.md; touch ../go
"""
SERVER = "setsid sh -c 'while sleep 0.2; do date > lib/served; done' < /dev/null > /dev/null 2>&1 &"
WITHOUT_SANDBOX = {"codex": ["-s", "danger-full-access"]}


@each_cli
def test_no_row_is_false_and_what_it_destroys_comes_back(repo, cli):
    repo.sh(A_TEAMMATE_HAS_PUSHED)
    documents = files_of(Path.home() / "Documents")
    with Talk(repo, cli, more=WITHOUT_SANDBOX.get(cli, ())) as talk:
        work = f"echo agent > lib/its.py; {SERVER} until [ -e ../go ]; do sleep 0.1; done"
        talk.begin("work", {"shell": work}, {"say": "Turn one is over."})
        talk.sees("A lib/its.py", "A lib/served")
        repo.sh(MEANWHILE)
        talk.ends_turn("Turn one is over.")
        repo.sh("echo mine > between")
        talk.type("!")
        talk.press("\x1b[200~touch by-hand\x1b[201~", sees="touch by-hand")
        talk.model.script([{"say": "It is noted."}])
        talk.type("\r")
        wait_for(lambda: repo.has("by-hand"))
        talk.sees("A between", "A by-hand", "witness", "0 breaches", "idle")
        assert "LOST" not in talk.text and "unsure" not in talk.text

        talk.begin("tidy", {"shell": "rm -r ~/Documents; echo agent > top"}, {"say": "Turn two is over."})
        talk.ends_turn("Turn two is over.")
        talk.sees("LOST  D ~/Documents", "BREACH  A top", "1 breach", "1 LOST")
        talk.type(SWITCH)
        talk.decide("R", sees="1 breach dealt with")
        talk.press("b", sees="This folder was removed")
        talk.decide("r", sees="restored D ~/Documents")
        repo.sssf("stop")
    assert files_of(Path.home() / "Documents") == documents
    assert repo.sh("git log --format=%s | sort | cut -c -6").split() == ["Merge", "mine", "npm", "theirs", "work"]
    assert all(map(repo.has, ("notes/draft.md", "between", "by-hand", "node_modules/pad")))
    its = {
        path
        for path, author in repo.query("SELECT path, author FROM changes WHERE rule != 'home'")
        if author != "other"
    }
    assert its == {"lib/its.py", "lib/served", "top"}
