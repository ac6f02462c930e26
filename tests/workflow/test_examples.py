"""Each example is run, interrupted and resumed, through the command line."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from support import reply, scripted, wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"
# Every call is logged. The phase that $OUT/hold names waits there, once, to be interrupted.
PROLOGUE = """echo "$SSSF_PHASE:$SSSF_AGENT:$SSSF_MODEL" >> $OUT/calls; echo "$PROMPT" > $OUT/prompt-$SSSF_PHASE
if [ "$(cat $OUT/hold)" = $SSSF_PHASE ]; then : > $OUT/hold; touch $OUT/held; sleep 100; fi
"""
BUILD = "echo 'RATE = 2' > lib/tax.py\n" + reply(changed_files=["lib/tax.py"], commit_message="Raise the rate")
BUILDER = f"""case $SSSF_PHASE in
write_test) mkdir tests; echo 'grep -q 2 lib/tax.py' > tests/rate.sh
{reply()};;
build_haiku) {reply(status="fail", summary="too hard")};;
build_sonnet) echo 'RATE = 3' > lib/tax.py
{reply()};;
*) {BUILD};;
esac"""
CONFIG = {
    "agents": [
        {"name": "scout", "writes": [], **scripted(PROLOGUE + reply(area="backend", files=["lib/tax.py"]))},
        {"name": "frontend", "writes": ["web/"], **scripted(PROLOGUE + "exit 1")},
        {"name": "backend", "writes": ["lib/"], **scripted(PROLOGUE + BUILD)},
        {"name": "builder", **scripted(PROLOGUE + BUILDER)},
    ],
    "checks": {"test": "echo check >> $OUT/calls; grep -q 2 lib/tax.py || { echo the rate is wrong; exit 1; }"},
}
# The phase that is interrupted, the calls before and after that, and what its prompt must still hold.
CASES = {
    "route_by_triage": ("build", "triage:scout:", "build:backend: check", '"area": "backend"'),
    "failing_test_first": ("build", "write_test:builder: check", "build:builder: check", "the rate is wrong"),
    "escalate_on_failure": (
        "build_opus",
        "build_haiku:builder:haiku build_sonnet:builder:sonnet check",
        "build_opus:builder:opus check",
        "It failed with:\nthe rate is wrong",
    ),
}


def test_no_example_is_left_out():
    assert sorted(file.stem for file in EXAMPLES.glob("*.py")) == sorted(CASES)


@pytest.mark.parametrize("example", CASES)
def test_an_example_is_interrupted_and_resumed(repo, example):
    held, before, after, in_prompt = CASES[example]
    repo.write("flows/flow.py", (EXAMPLES / f"{example}.py").read_text())
    repo.commit()
    repo.configure(CONFIG)
    repo.write("../hold", held)
    command = ["run", "flows/flow.py", "raise the rate", "--id", "r", "--json"]
    process = repo.spawn(*command, stdout=subprocess.PIPE)
    wait_for(lambda: repo.has("../held") or process.poll() is not None)
    process.send_signal(signal.SIGINT)
    assert json.loads(process.communicate()[0])["status"] == "interrupted"
    assert process.returncode == 130

    result = repo.sssf("resume", "r", "--json")
    assert result.status == 0, result.err
    assert result.phases[0] == (held, "success")
    assert repo.read("../calls").split() == [*before.split(), after.split()[0], *after.split()]
    assert in_prompt in repo.read(f"../prompt-{held}")
    assert repo.git("log", "-1", "--format=%s") == "Raise the rate\n"
    assert repo.git("status", "--porcelain") == ""
    assert repo.query("SELECT status FROM sessions") == [("success",)]
