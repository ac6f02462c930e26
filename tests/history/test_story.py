"""The morning after: `sssf show` in words, with output, and as Markdown."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from sssf.core.api.history import Past, workflow_name
from sssf.core.api.output import readable
from sssf.core.api.story import story_of
from sssf.core.base.policy.boundary import Boundary
from sssf.core.engine.workspace import Workspace
from sssf.core.history.markdown import NetFile, RunPage
from sssf.core.store.state.checkpoints import Checkpoint, Moment
from support import reply, scripted

HOSTILE = "```\n# Owned ![x](http://example.com/x) <img src=x> @team `a` [b](c)\n````\n</details>|\x1b[31m"


def test_a_workflow_s_story_and_page(repo):
    repo.write(".env", "DB_PASSWORD=hunter2-the-old\n")
    repo.write("lib/draft.py", "mine\n")
    build = (
        "rm lib/draft.py; cp .env lib/settings.py; echo 'RATE = 2' > lib/tax.py; printf '\\033[1mworking\\033[0m\\n'\n"
        + reply(summary="Raised the rate, using hunter2-the-old")
    )
    review = reply(approved=True, summary="Sound", findings=[{"requirement": "the rate is 2", "met": True}])
    steps = [
        {"name": "build", "agent": "builder", "output": "build"},
        {"name": "test", "check": "test"},
        {"name": "review", "agent": "reviewer", "output": "review"},
    ]
    agents = [{"name": "builder", **scripted(build)}, {"name": "reviewer", **scripted(review)}]
    repo.configure({"agents": agents, "checks": {"test": "grep -q 2 lib/tax.py"}, "workflows": {"ship": steps}})
    assert repo.sssf("run", "ship", "raise the rate").status == 0
    story = repo.sssf("show", "last", "--output").out
    for words in ("Raised the rate", "Verdict: approved", "met: the rate is 2", "Check test passed", "LOST: 1 path"):
        assert words in story
    assert "  | working\n" in story and "adw_" not in story + repo.sssf("runs").out
    assert "[1mworking" in repo.sssf("show", "last", "--raw").out
    repo.write(".env", "DB_PASSWORD=changed-since\n")
    page = repo.sssf("show", "last", "--markdown").out
    for words in ("raise the rate", "`lib/tax.py` +1 −1", "+RATE = 2", "`lib/draft.py` in `build`: **LOST**"):
        assert words in page
    assert "`test` in `test`: passed" in page and "The reviewer **approved**" in page
    assert "hunter2" not in page and "`lib/settings.py` (not shown: it holds a secret)" in page


@pytest.mark.quick
def test_nothing_that_an_agent_wrote_becomes_markup():
    texts = ("path", "outcome", "reason", "rule", "author", "tool_call", "command", "weakened")
    change = dict.fromkeys(texts, HOSTILE) | {"breach": 1, "discarded_work": 1, "lost": 1, "writes": []}
    phase = dict.fromkeys(("name", "agent", "status", "summary", "error", "kind"), HOSTILE) | {
        "cost": 0.25,
        "prompts": [HOSTILE],
        "changes": [change, change | {"breach": 0}],
        "checks": [{"name": HOSTILE, "passed": False, "detail": HOSTILE}],
        "review": {"approved": False, "blocking": [HOSTILE], "findings": [{"requirement": HOSTILE, "met": False}]},
        "comments": [{"path": HOSTILE, "text": HOSTILE}],
        "decisions": [dict.fromkeys(("action", "path", "actor"), HOSTILE)],
        "commit": {"sha": "a" * 40, "message": HOSTILE},
    }
    story = dict.fromkeys(("run_id", "status", "workflow", "request", "title"), HOSTILE)
    story |= {"lost": 1, "cost": 0.25, "tokens": 1200, "models": [], "phases": [phase]}
    story["checks"] = [{"name": HOSTILE, "passed": True, "changed": [HOSTILE], "changed_count": 1}]
    page = RunPage(story, [NetFile(HOSTILE, 1, 1)], HOSTILE, str).text()
    tokens = [each for token in MarkdownIt().parse(page) for each in token.children or [token]]
    outside = " ".join(token.content for token in tokens if token.type not in ("fence", "code_inline"))
    assert not any(word in outside for word in ("Owned", "example.com", "@team", "<img"))
    assert not {token.type for token in tokens} & {"image", "link_open", "html_inline"}
    assert outside.count("</details>") == 1 and "$0.25, 1,200 tokens" in outside and "\x1b" not in page


@pytest.mark.quick
def test_a_cli_s_stream_is_made_readable():
    def call(number, command, result):
        use = {"type": "tool_use", "id": number, "name": "Bash", "input": {"command": command}}
        answer = {"type": "tool_result", "tool_use_id": number, "content": result}
        return [
            {"type": "assistant", "message": {"content": [use]}},
            {"type": "user", "message": {"content": [answer]}},
        ]

    def said(text):
        return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}

    events = [said("I will look."), *call("1", "seq 7", "1\n2\n3\n4\n5\n6\n7"), *call("2", "cat .env", "KEY=hush")]
    events.append(said('{"status": "success", "summary": "Looked", "artifacts": []}'))
    log = "\n".join(map(json.dumps, events)).encode()
    assert readable(log, "claude_code", Path("/shop"), Boundary("").looks_secret).split("\n") == [
        "I will look.",
        "> Bash: seq 7",
        *(f"    {number}" for number in range(1, 6)),
        "    ... and 2 more lines",
        "> Bash: .env (masked)",
        "status: success",
        "summary: Looked",
    ]


@pytest.mark.quick
def test_an_interactive_run_s_story_has_its_prompts_and_calls(repo):
    with Workspace(repo.root) as workspace, closing(workspace.open_trace()) as trace:
        trace.start_run("r", "claude", "claude", "Op")
        phase = trace.start_phase("r", 1, "claude", "agent", "agent", "", 0)
        trace.event("r", phase, "tool_call", "Bash: make", {"ok": False, "result_snippet": "No rule"})
        workspace.ledger.save(Checkpoint("r", 1, phase, "claude", 1, "", Moment.PROMPT, "build it"))
    past = Past(repo.root)
    with closing(past.open()) as history:
        [told] = story_of(past, history, "r", output=True)["phases"]
    assert (told["prompts"], told["readable_output"]) == (["build it"], "> Bash: make\n    No rule\n    (failed)")


@pytest.mark.quick
def test_sssf_s_prefix_is_not_shown():
    assert workflow_name("adw_plan + adw_my_adw_flow") == "plan + my_adw_flow"
