"""Changes to an environment are told by package."""

import pytest

from sssf.core.base.model.packages import changes_between, in_sequence, since, summary_of

SITE = ".venv/lib/python3.11/site-packages"
ENVIRONMENTS = f"""
    printf '%s\\n' .venv/ node_modules/ >> .git/info/exclude
    mkdir -p {SITE}/{{ruff-0.5.dist-info,freezegun,freezegun-1.5.dist-info}} node_modules/{{left-pad,@types/node}}
    echo 'home = /usr' > .venv/pyvenv.cfg; seq 9 > {SITE}/freezegun/api.py
    for name in left-pad @types/node; do echo '{{"version": "1.0.0"}}' > node_modules/$name/package.json; done
"""
PIP = f"(cd {SITE}; rmdir ruff-*; mkdir six-1.17.dist-info; sed -i s/^5/patched/ freezegun/api.py)"


@pytest.fixture(autouse=True)
def environments(repo):
    repo.sh(ENVIRONMENTS)


def test_python_s_and_node_s_are_named_and_a_patch_can_be_taken_back(repo):
    npm = """cd node_modules; rm -r left-pad @types/node/*; echo '{"version": "2.0.0"}' > @types/node/package.json"""
    assert repo.exec(f"{PIP}; {npm}", "coder").status == 0
    shown = repo.sssf("show", "last", "--patch").out
    assert "(+six, -ruff, freezegun patched)" in shown
    assert "(-left-pad, @types/node 1.0.0 → 2.0.0)" in shown
    assert "-5\n+patched\n" in shown
    assert repo.sssf("restore", "last", f"{SITE}/freezegun/api.py", "--yes").status == 0
    assert "patched" not in repo.read(f"{SITE}/freezegun/api.py")


def test_going_to_a_checkpoint_says_which_packages_stay(repo):
    repo.exec(f"{PIP}; echo x > lib/tax.py", "coder")
    assert "+six, -ruff, freezegun patched" in repo.sssf("restore", "last", "--to", "1", "--yes").err


def test_changes_compose_and_a_long_list_keeps_what_matters():
    first = changes_between({"a": "1", "b": "1"}, {"a": "2", "c": "1"}, ["a"])
    later = changes_between({"a": "1", "b": "1"}, {"a": "2", "b": "1"}, ["b"])
    assert summary_of(since(first, later)) == "-c, b patched"
    assert in_sequence([first, since(first, later)]) == later
    many = changes_between({"z": "1"}, {f"new{n}": "1" for n in range(30)}, [])
    assert summary_of(many).endswith("-z and 19 more")
