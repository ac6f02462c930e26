"""Finding a phase's lines in a file that has changed since."""

import random

import pytest

from sssf.core.base.model.diff import TextDiff
from sssf.core.base.model.origin import Origin
from sssf.core.history.blame import LastCommit, PhasePatch, claims_on

pytestmark = pytest.mark.quick


def lines(text):
    return [f"{word.strip('_')}\n".encode() for word in text.split()]


def patch(run, before, after, started=100, in_doubt=False):
    diff = TextDiff.between(b"".join(lines(before)), b"".join(lines(after)))
    return PhasePatch(run, "", started, diff.lines(), Origin(), {}, in_doubt)


def runs(now, *patches, commit=None):
    claims = claims_on(lines(now), [commit] * len(lines(now)), patches)
    return "".join(claim.patch.run if claim else "-" for claim in claims)


@pytest.mark.parametrize(
    ("before", "after", "now", "blamed"),
    [
        ("a b", "a x y b", "top a x y b", "--11-"),
        ("a b", "a x y b", "a x mine y b", "-1-1-"),
        ("a b", "a x y b", "a mine y b", "--1-"),
        ("a b", "a x b", "other x words", "-1-"),
        ("a b c d e x", "a x b c d e x", "a b c d e x", "------"),
        ("a b", "a x _ } b", "a mine _ } b", "-----"),
        ("a b", "a _ b", "a _ b", "-1-"),
        ("x x x x x x x x", "x x x x x x x x x", "x x x x x x x x x", "--------1"),
        ("", "x y", "x\r y\r", "11"),
    ],
)
def test_only_what_is_left_of_a_patch_is_its_own(before, after, now, blamed):
    assert runs(now, patch("1", before, after)) == blamed


def test_the_latest_to_write_a_line_has_it():
    patches = [patch("1", "a b", "a x b", 1), patch("2", "a x b", "a y b", 2), patch("3", "a y b", "a x b", 3)]
    assert runs("a x b", *patches) == "-3-"


def test_of_tasks_that_wrote_the_same_lines_the_one_that_landed_has_them():
    first, second = patch("1", "a b", "a x y b", 1, in_doubt=True), patch("2", "a b", "a x y b", 2, in_doubt=True)
    assert runs("a x y b", first, second, commit=LastCommit("c", 9, frozenset("1"))) == "-11-"
    assert runs("a x mine b", first, second) == "----"


def test_a_line_that_was_committed_before_the_run_is_not_its_own():
    assert runs("a x b", patch("1", "a b", "a x b"), commit=LastCommit("c", 99, frozenset())) == "---"


@pytest.mark.parametrize("seed", range(20))
def test_distinct_lines_keep_their_writer_through_any_edits(seed):
    chance = random.Random(seed)
    text = [f"-{number}" for number in range(40)]
    patches = []
    for number, writer in enumerate("1-2-3-4-5-"):
        before = " ".join(text)
        for edit in range(4):
            start = chance.randrange(len(text))
            text[start : start + chance.randrange(3)] = [
                f"{writer}{number}.{edit}.{n}" for n in range(chance.randrange(4))
            ]
        if writer != "-":
            patches.append(patch(writer, before, " ".join(text), number))
    assert runs(" ".join(text), *patches) == "".join(word[0] for word in text)
