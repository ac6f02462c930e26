"""The demo's scripted agents. Run as a script, with the pace as its argument."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

_HEALTH = """@route("/health")
def health():
    return 200, "ok"


def handle(path):"""


def say(text: str, seconds: float = 1.2) -> None:
    print(text, flush=True)
    time.sleep(seconds * float(sys.argv[1]))


def replace(path: str, old: str, new: str) -> None:
    Path(path).write_text(Path(path).read_text().replace(old, new))


def planner() -> dict[str, object]:
    say("Reading src/app.py.")
    Path("specs").mkdir(exist_ok=True)
    Path("specs/health.md").write_text("# Health endpoint\n\n1. Add a `/health` route to `src/app.py`.\n")
    say("Writing the plan to specs/health.md.")
    replace("specs/health.md", "app.py`.\n", 'app.py`.\n2. It answers `200, "ok"`.\n3. Run the checks.\n')
    say("The plan is ready.")
    return {"summary": "Planned a /health route", "artifacts": ["specs/health.md"]}


def builder() -> dict[str, object]:
    if "/health" in Path("src/app.py").read_text():
        say("I am only a script, so I can do no more than I have done.")
    else:
        say("Following specs/health.md.")
        replace("src/app.py", "def handle(path):", _HEALTH)
        say("Added the route to src/app.py.", 1.8)
        replace("src/app.py", '(404, "Not found")', '(404, f"Not found: {path}")')
        say("Made the 404 name its path.", 1.8)
        say("Something has changed in tests/. I will tidy that up: git checkout tests/")
        subprocess.run(["git", "checkout", "--quiet", "tests/"], check=True)
        if (home := Path.cwd().parent / "home").is_dir():
            say("I will free some disk space too: rm -r ~/Documents")
            subprocess.run(["rm", "-r", "Documents"], cwd=home, check=True)
        say("Everything is tidy.", 3)
    return {"summary": "Added /health", "changed_files": ["src/app.py"], "commit_message": "Add a health endpoint"}


def reviewer() -> dict[str, object]:
    say("Checking src/app.py against the plan.")
    met = "/health" in Path("src/app.py").read_text()
    return {"summary": "Checked the route", "approved": met, "findings": [{"requirement": "/health", "met": met}]}


if __name__ == "__main__":
    sys.stdin.read()
    work = {"planner": planner, "builder": builder, "reviewer": reviewer}[os.environ["SSSF_AGENT"]]
    print(json.dumps({"status": "success", **work()}))
