"""A stand-in for an agent CLI. It notes its arguments, and runs a script in which `hook` reports to the run."""

import os
import sys

_HOOK = """
import json, os, socket, sys
event, *fields = sys.argv[2:]
message = {"hook_event_name": event, "cwd": os.getcwd(), "session_id": "S1", "tool_use_id": "1", "tool_name": "Bash"}
for key, value in (each.split("=", 1) for each in fields):
    message[key] = json.loads(value) if value[0] == "{" else value
connection = socket.socket(socket.AF_UNIX)
connection.connect(sys.argv[1])
connection.sendall(json.dumps(message).encode())
connection.shutdown(socket.SHUT_WR)
with open(os.environ["OUT"] + "/told", "ab") as told:
    told.write(event.encode() + b" " + connection.makefile("rb").read() + b"\\n")
"""
_PREAMBLE = """#!/bin/bash
printf '%s\\n' "$@" > $OUT/arguments
hook() {{ {python} -IS $OUT/bin/hook.py $SSSF_HOOK_FOLDER/socket "$@"; }}
call() {{ hook PreToolUse; eval "$1"; hook PostToolUse; hook PostToolBatch; }}
await() {{ until [ -e $OUT/$1 ]; do sleep .05; done; }}
"""


def install(repo, script, name="claude"):
    """Returns the variables that put it on PATH."""
    repo.write("../bin/hook.py", _HOOK)
    repo.write(f"../bin/{name}", _PREAMBLE.format(python=sys.executable) + script)
    (repo.root / "../bin" / name).chmod(0o755)
    return {"PATH": f"{os.environ['OUT']}/bin:{os.environ['PATH']}"}


def arguments(repo):
    return repo.read("../arguments").splitlines()
