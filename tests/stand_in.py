"""`sssf claude` with a stand-in that runs Claude Code's hooks, and takes each prompt as a shell command.

It runs one that begins with = itself, and any other in a new session, as the real CLIs do. One that begins with ! is
the person's, and has no hook.
"""

import os
import sys
from contextlib import contextmanager

from window import Window

from support import SSSF

STAND_IN = f"""#!/bin/bash
relay=$({sys.executable} -c "import json; print(json.load(open('$2/hooks/hooks.json'))['hooks']['Stop'][0]['hooks'][0]['command'])")
hook() {{
    [ -e $OUT/no-hooks ] || echo '{{"hook_event_name": "'$1'", "prompt": "p", "tool_name": "Bash",
        "tool_use_id": "'$turns'", "tool_input": {{"command": "c"}}}}' | tr -d '\\n' | sh -c "$relay" >> $OUT/told
}}
turns=0
hook SessionStart
echo "started ${{*:3}}"
while read -rp '> ' line; do
    [[ $line = !* ]] || {{ hook UserPromptSubmit; hook PreToolUse; }}
    case $line in =*) eval "${{line#=}}";; *) setsid --wait bash -c "${{line#!}}";; esac
    [[ $line = !* ]] || {{ hook PostToolUse; hook Stop; }}
    echo "done $((++turns))."
done
"""


@contextmanager
def talking(repo, *flags):
    repo.write("../bin/claude", STAND_IN)
    (repo.root / "../bin/claude").chmod(0o755)
    env = {"PATH": f"{os.environ['OUT']}/bin:{os.environ['PATH']}"}
    with Window([SSSF, "claude", *(flags or ("--writes", "lib/"))], repo.root, size=(200, 30), env=env) as window:
        window.sees("started", "hooks live")
        yield window
