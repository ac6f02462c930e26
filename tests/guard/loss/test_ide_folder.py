"""`.idea/` is never a breach, but it has the user's settings, and their shelved work."""

import pytest
from turn_taking import by_turns

from support import Repo

SETTINGS = "mkdir -p .idea; seq -f '<option %g/>' 30 > .idea/workspace.xml"
SHELF = "mkdir -p .idea/shelf/plan; seq -f '+ my line %g' 9 > .idea/shelf/plan/shelved.patch"
IN_GIT = {
    "untracked": "true",
    "ignored": "echo .idea/ >> .git/info/exclude",
    "partly tracked": "mkdir .idea; echo /shelf/ > .idea/.gitignore; git add .idea; git commit -qm ide",
}


@pytest.mark.parametrize("in_git", IN_GIT)
@pytest.mark.parametrize("is_made_meanwhile", [False, True])
@pytest.mark.parametrize("has_shelf", [False, True])
def test_it_comes_back_and_only_the_shelf_is_marked(repo, in_git, is_made_meanwhile, has_shelf):
    mine = f"{SETTINGS}; {SHELF if has_shelf else 'true'}; cp -a . ../twin"
    repo.sh(f"{IN_GIT[in_git]}; {'true' if is_made_meanwhile else mine}")
    status, rows = by_turns(repo, ["true", mine if is_made_meanwhile else "true", "git clean -fdxq"], "anyone")
    assert status == 0 and any(row["discarded_work"] for row in rows.values()) == has_shelf
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.files() == Repo(repo.root.parent / "twin").files()


@pytest.mark.parametrize("in_git", IN_GIT)
def test_what_an_ide_rewrites_is_no_breach_and_no_loss_without_the_witness(repo, in_git):
    repo.sh(f"{IN_GIT[in_git]}; {SETTINGS}")
    result = repo.exec(
        f"echo '<project/>' | tee .idea/misc.xml > .idea/workspace.xml; {SHELF}", "reader", "--no-witness"
    )
    assert result.status == 0 and not any(each["discarded_work"] for each in result.phase["changes"])
