"""Stands in for `claude -p`: it makes tool calls with nothing but our hooks around them, and times those.

Run as a script. It runs the command SSSF_BENCH_FIRST, rests for SSSF_BENCH_PAUSE seconds between calls, and writes each
one's seconds to the file that SSSF_BENCH_TIMES names.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

CALLS = 40


def main() -> None:
    if "--version" in sys.argv:
        print("9.0.0")
        return
    sys.stdin.read()
    plugin = Path(sys.argv[sys.argv.index("--plugin-dir") + 1])
    hooks = json.loads((plugin / "hooks/hooks.json").read_text())["hooks"]

    def fire(event: str, **fields: object) -> float:
        payload = json.dumps({"hook_event_name": event, "session_id": "s", "cwd": os.getcwd(), **fields})
        began = time.perf_counter()
        for entry in hooks.get(event, []):
            subprocess.run(entry["hooks"][0]["command"], shell=True, input=payload.encode(), capture_output=True)
        return time.perf_counter() - began

    fire("SessionStart")
    fire("UserPromptSubmit", prompt="write")
    Path("sssf-bench").mkdir(exist_ok=True)
    subprocess.run(os.environ["SSSF_BENCH_FIRST"], shell=True, check=True)
    seconds = []
    for number in range(CALLS):
        path = Path(f"sssf-bench/{number}.py").absolute()
        call = {"tool_name": "Write", "tool_use_id": f"call{number}", "tool_input": {"file_path": str(path)}}
        before = fire("PreToolUse", **call)
        # Content that no earlier run has left in the store.
        path.write_text(f"value = {time.time_ns()}\n")
        seconds.append(before + fire("PostToolUse", **call) + fire("PostToolBatch"))
        time.sleep(float(os.environ["SSSF_BENCH_PAUSE"]))
    fire("Stop")
    Path(os.environ["SSSF_BENCH_TIMES"]).write_text(json.dumps(seconds))
    print(json.dumps({"type": "result", "result": '{"status": "success"}', "num_turns": 1, "session_id": "s"}))


if __name__ == "__main__":
    main()
