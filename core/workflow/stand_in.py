"""Plays an agent or a check in a workflow's test. Run as a script; it imports only the standard library.

Its argument is the folder of one part, with its turns in turns.json. Each call is added to calls.jsonl there.
"""

import json
import os
import sys
import time
from pathlib import Path


def main(folder: Path) -> int:
    turns = json.loads((folder / "turns.json").read_text())
    calls = folder / "calls.jsonl"
    taken = len(calls.read_text().splitlines()) if calls.exists() else 0
    call = {name: os.environ.get(f"SSSF_{name.upper()}", "") for name in ("agent", "phase", "model")}
    with calls.open("a") as file:
        print(json.dumps({**call, "prompt": sys.stdin.read(), "at": time.time_ns()}), file=file)
    if taken >= len(turns):
        print(f"the test has scripted {len(turns)} turns for this part, and this is turn {taken + 1}", file=sys.stderr)
        # As a command that cannot start, so that a check which has run out is not taken for a red one.
        return 127
    turn = turns[taken]
    for name, text in turn["files"].items():
        if text is None:
            Path(name).unlink()
        else:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
    print(turn["output"])
    return int(turn["status"])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
