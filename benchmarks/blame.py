"""`sssf blame` on a 2,000-line file that 100 real runs have edited, with a person's edits and commits between them."""

import json
import random
import subprocess
from pathlib import Path
from statistics import median

from benchmarks import trees
from benchmarks.snapshots import SSSF, timed

_RUNS = 100
_LINES = 2000
_EDITS = 5


def times(scratch: Path, rounds: int) -> dict[str, float]:
    """The lines are this project's own, so many are blank or repeated. Each one's true writer is kept beside it."""
    chance = random.Random(0)
    sources = sorted((Path(__file__).parents[1] / "core").rglob("*.py"))
    pool = [line for path in sources for line in path.read_text().splitlines(keepends=True)]
    lines: list[tuple[str, str | None]] = [(text, None) for text in pool[:_LINES]]
    root = trees.generate(scratch / "trees/blame/tree", 200, ignored=0)
    draft = scratch / "draft"
    names: dict[str, str] = {}

    def edit(writer: str | None, target: Path) -> None:
        for _ in range(_EDITS):
            start, length, source = (
                chance.randrange(_LINES - 8),
                chance.randint(1, 8),
                chance.randrange(_LINES, len(pool) - 8),
            )
            lines[start : start + length] = [(text, writer) for text in pool[source : source + length]]
        target.write_text("".join(text for text, _ in lines))

    def sssf(*words: str) -> bytes:
        return subprocess.run([SSSF, *words], cwd=root, capture_output=True, check=True, input=b"").stdout

    for number in range(_RUNS):
        if number % 2 == 0:
            edit(None, root / "shop.py")
            trees.git(root, "add", "shop.py")
            trees.git(root, "commit", "-qm", "work")
        edit(f"r{number}", draft)
        report = json.loads(sssf("exec", "--json", "--", "cp", str(draft), "shop.py"))
        names[report["run_id"]] = f"r{number}"
    named = [names.get(json.loads(row).get("run_id")) for row in sssf("blame", "shop.py", "--json").splitlines()]
    judged = [(writer, run) for (text, writer), run in zip(lines, named, strict=True) if text.strip()]
    pairs = [(timed(lambda: sssf("blame", "shop.py")), timed(lambda: sssf("runs"))) for _ in range(rounds)]
    return {
        "blame": median(pair[0] for pair in pairs),
        "blame's runs": median(pair[1] for pair in pairs),
        "blame right": sum(run == writer for writer, run in judged if writer) / sum(bool(w) for w, _ in judged),
        "blame wronged": sum(bool(run) for writer, run in judged if not writer) / sum(not w for w, _ in judged),
    }
