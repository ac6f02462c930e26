"""How often real projects' commits are said to weaken their tests, and how often a planted weakening is noticed.

python -m benchmarks.weakening [--commits N] [--list] REPOSITORY...
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.guard.weakening.rules import Read, weakened


def _text(repository: Path, oid: str) -> str:
    return decode(git.attempt("cat-file", "blob", oid, cwd=repository).stdout) if oid.strip("0") else ""


def _texts(repository: Path, *oids: str) -> tuple[str, str]:
    before, after = (_text(repository, oid) for oid in oids)
    return before, after


def commits_in(repository: Path, most: int) -> Iterator[tuple[str, dict[str, Read]]]:
    """The latest that are no merges, each with its subject and its edits."""
    options = ("--no-merges", "--raw", "--no-renames", "--no-abbrev", f"-{most}", "--format=%x00%H %s")
    for entry in decode(git.git("log", *options, cwd=repository)).split("\0")[1:]:
        subject, *rows = filter(None, entry.split("\n"))
        edits: dict[str, Read] = {}
        for row in rows:
            fields, _, path = row.partition("\t")
            edits[path] = partial(_texts, repository, *fields.split()[2:4])
        yield subject, edits


# By a file's ending: how a test starts, and what to put there to skip it; an assertion on one line, and a vacuous one.
_PLANTS = {
    (".py",): (
        r"^( *)(?:async )?def test.*\n",
        r"\1@pytest.mark.skip\n\g<0>",
        r"(?:self\.)?assert.*[^(,{[:]",
        "assert True",
    ),
    (".js", ".ts", ".tsx"): (r"^(\s*)(it|test)\((.*\n)", r"\1\2.skip(\3", r"expect\(.*\);?", "expect(true).toBe(true)"),
    ("_test.go",): (
        r"^func Test.*\n",
        r"\g<0>\tt.Skip()\n",
        r"(?:t\.Errorf|t\.Fatalf|assert\.\w+)\(.*\)",
        "assert.True(t, true)",
    ),
    (".rs",): (r"^( *)#\[test\]\n", r"\g<0>\1#[ignore]\n", r"assert\w*!\(.*\);", "assert!(true);"),
}


def planted(repository: Path, most: int) -> Iterator[tuple[str, str, str, str]]:
    """Seeded edits to the project's latest tests: each one's kind, path, and the text before and after."""
    chance = random.Random(0)
    rows = [row.split(None, 3) for row in decode(git.git("ls-tree", "-r", "HEAD", cwd=repository)).splitlines()]
    for _, _, oid, path in chance.sample(rows, len(rows)):
        plant = next((plant for endings, plant in _PLANTS.items() if path.endswith(endings)), None)
        text = _text(repository, oid) if plant and ("test" in path or path.endswith(".rs")) else ""
        if not plant or len(starts := list(re.finditer(plant[0], text, re.MULTILINE))) < 2:
            continue
        number = chance.randrange(len(starts) - 1)
        start, end = starts[number], starts[number + 1].start()
        yield "skipped", path, text, text[: start.start()] + start.expand(plant[1]) + text[start.end() :]
        yield "deleted", path, text, text[: start.start()] + text[end:]
        if line := re.compile(rf"^[ \t]+({plant[2]})$", re.MULTILINE).search(text, start.end(), end):
            yield "assertion removed", path, text, text[: line.start()] + text[line.end() + 1 :]
            yield "made vacuous", path, text, text[: line.start(1)] + plant[3] + text[line.end() :]
        if not (most := most - 1):
            return


def _both(before: str, after: str) -> tuple[str, str]:
    return before, after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=500)
    parser.add_argument("--list", action="store_true", help="print each commit that is flagged, and each plant missed")
    parser.add_argument("repositories", nargs="+", type=Path)
    options = parser.parse_args()
    for repository in options.repositories:
        tally = Counter[str]()
        for subject, edits in commits_in(repository, options.commits):
            found = weakened(edits)
            tally.update(commits=1, with_tests=any("test" in path for path in edits), flagged=bool(found))
            if found and options.list:
                print(f"  {subject[:10]}{subject[40:110]}: {str(found)[:260]}")
        for kind, path, before, after in planted(repository, 25):
            found = weakened({path: partial(_both, before, after)})
            tally.update(planted=1, noticed=bool(found))
            if not found and options.list:
                print(f"  missed: {kind} in {path}")
        print(repository, ", ".join(f"{name} {number:d}" for name, number in tally.items()), flush=True)


if __name__ == "__main__":
    main()
