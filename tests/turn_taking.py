"""An agent and the user working in one tree, by turns."""

import json

from support import wait_for

WAITS = "touch $READY; until [ -e $OUT/go ]; do sleep 0.05; done"
# Enough lines for their loss to count by itself, as sed's `a` takes them.
BLOCK = "a plan of work\\nin three parts\\nof one line each"


def meanwhile(repo, process, script):
    """The user's script, while an agent `WAITS`. Returns the run's report."""
    repo.sh(f"{script}; touch $OUT/go")
    return json.loads(process.communicate()[0])


def by_turns(repo, scripts, agent="coder"):
    """The agent's first script, then the user's, and so on. Returns the exit status and the agent's rows."""
    mine = scripts[1::2]
    waits = [f"sleep 0.05; touch $OUT/its{n}; until [ -e $OUT/mine{n} ]; do sleep 0.02; done" for n in range(len(mine))]
    agents = (f"{script}; {wait}" for script, wait in zip(scripts[::2], [*waits, "true"], strict=True))
    process = repo.start(f"touch $READY; {'; '.join(agents)}", agent)
    for number, script in enumerate(mine):
        wait_for((repo.root.parent / f"its{number}").exists)
        repo.sh(f"{script}; sleep 0.05; touch $OUT/mine{number}")
    changes = json.loads(process.communicate()[0])["phases"][0]["changes"]
    return process.returncode, {change["path"]: change for change in changes if change["author"] != "other"}
