"""Names that a Mac cannot tell apart."""

import unicodedata
from dataclasses import replace

import pytest
from folding import folding_folder
from guarding import ANYONE, READER, guarded, lost, revert

from sssf.core.base.policy.boundary import Boundary, Facts
from sssf.core.base.system.folding import Spellings, folds_case
from sssf.core.guard import reverting
from sssf.core.guard.journal import Action
from support import Repo

COMPOSED = "caf\u00e9"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
# GNU mv refuses to change only the spelling.
MV = """mv() { python3 -c 'import os, sys; os.rename(*sys.argv[1:])' "$@"; }; """


@pytest.fixture
def repo(tmp_path):
    with folding_folder(tmp_path) as folder:
        yield Repo.create(folder / "repo", "--template=")


RENAMES = {
    "a file": ("", "mv lib/tax.py lib/TAX.py"),
    "a file, then edited": ("echo mine >> lib/tax.py", "mv lib/tax.py lib/Tax.py; echo agent > lib/Tax.py"),
    "a folder": ("mkdir -p lib/deep/er; echo x > lib/deep/er/a", "mv lib LIB; mkdir -p LIB/new/empty; echo x > LIB/b"),
    "a folder with ignored data": ("mkdir lib/out; echo only > lib/out/a; echo l > lib/x.log", "mv lib Lib"),
    "a file for a folder": ("", "rm -r notes; echo x > NOTES"),
    "a folder for a file": ("", "rm lib/tax.py; mkdir lib/TAX.PY; echo x > lib/TAX.PY/a"),
    "an accent": (f"echo mine > {COMPOSED}", f"mv {COMPOSED} {DECOMPOSED}"),
    "with git": ("", "git mv lib/tax.py lib/Tax.py"),
}


@pytest.mark.parametrize(("setup", "does"), RENAMES.values(), ids=RENAMES)
def test_a_change_of_spelling_is_rolled_back_and_redone_exactly(repo, setup, does):
    repo.sh(setup)
    before = repo.everything()
    with guarded(repo, replace(READER, fold_case=True)) as guard:
        repo.sh(MV + does)
        after = repo.everything()
        guard.rescan()
        action, problems = revert(guard)
        assert problems == {} and repo.everything() == before
        assert reverting.apply(guard, Action("undo"), action.undoing) == {} and repo.everything() == after


def test_restoring_one_spelling_saves_the_other_that_is_in_its_place(repo):
    with guarded(repo, replace(ANYONE, fold_case=True)) as guard:
        repo.sh(MV + "mv lib/tax.py lib/TAX.py; echo agent > lib/TAX.py")
        after = repo.files()
        guard.rescan()
        action, problems = revert(guard, lambda change: change.path == "lib/tax.py")
        assert problems == {} and repo.files()["lib/tax.py"][1] == b"RATE = 1\n"
        assert reverting.apply(guard, Action("undo"), action.undoing) == {} and repo.files() == after


def test_a_tracked_file_is_known_by_any_spelling(repo):
    repo.sh(MV + "mv lib/tax.py lib/TAX.py")
    with guarded(repo, replace(ANYONE, fold_case=True)) as guard:
        repo.sh("rm lib/TAX.py")
        guard.rescan()
        assert list(guard.open) == ["lib/TAX.py"] and lost(guard) == []


def test_the_config_is_protected_under_any_spelling(repo):
    assert folds_case(repo.root) and not folds_case("/proc/self")
    repo.sh("git rm -q sssf.config.yaml; git commit -qm none")
    result = repo.sssf("exec", "--json", "--", "sh", "-c", "echo '{}' > SSSF.config.yaml")
    assert result.breaches == {"SSSF.config.yaml": "protected"} and not repo.has("sssf.config.yaml")


@pytest.mark.quick
def test_patterns_ignore_the_form_of_an_accent_always_and_case_where_it_folds():
    exact = Boundary("a", protected=(f"{COMPOSED}/", "exam/"))
    assert exact.judge(f"{DECOMPOSED}/x", Facts()).breach and not exact.judge("EXAM/x", Facts()).breach
    folding = replace(exact, fold_case=True)
    assert folding.judge("EXAM/x", Facts()).breach and folding.judge(f"{DECOMPOSED.upper()}/x", Facts()).breach
    assert not replace(folding, writes=("Exam/x",)).judge("exam/X", Facts()).breach


@pytest.mark.quick
def test_a_new_path_takes_the_known_spelling_of_its_folders():
    spellings = Spellings([f"Lib/{COMPOSED}.py"])
    assert spellings.of(f"lib/{DECOMPOSED}.PY") == f"Lib/{COMPOSED}.py"
    assert spellings.of("LIB/New.py") == "Lib/New.py"
