"""An ACP agent that does what its argument names, right or wrong. It appends what it is sent to $OUT/heard."""

import json
import os
import subprocess
import sys
import time

MANNER = sys.argv[1]
DONE = json.dumps({"status": "success"})
TURNS = []
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    for piece in (text[:5], text[5:]):
        update("agent_message_chunk", content={"type": "text", "text": piece})


def ask(kind, path):
    call = {"toolCallId": path, "kind": kind, "title": path, "locations": [{"path": os.path.abspath(path)}]}
    if not kind:
        call = {"toolCallId": path, "content": [{"type": "diff", "path": os.path.abspath(path), "newText": ""}]}
    send(id=path, method="session/request_permission", params={"sessionId": "s", "toolCall": call, "options": OPTIONS})
    if json.loads(input())["result"]["outcome"]["optionId"] == "allow_once":
        open(path, "w").close()
        update("tool_call_update", toolCallId=path, status="completed")


def prompted(text):
    if MANNER == "crash":
        subprocess.Popen(["sleep", "600"])
        print("out of memory", file=sys.stderr)
        sys.exit(7)
    if MANNER in ("garbage", "hang"):
        if MANNER == "garbage":
            print("<html>", flush=True)
        time.sleep(600)
    if MANNER == "asks" and "blocked" not in text:
        for kind, path in (("edit", "lib/a"), ("edit", "notes/b"), ("edit", "../c"), ("execute", "lib/d")):
            ask(kind, path)
    if MANNER == "by_the_book":
        for path in () if TURNS else ("lib/a", "notes/b", "../c"):
            ask(None, path)
        TURNS.append(text)
        for name, words in (("thought", '{"status": "fail"} is what I feared'), ("answer", DONE)):
            update("agent_message_chunk", messageId=f"{name}{len(TURNS)}", content={"type": "text", "text": words})
        usage = {"inputTokens": 100 * len(TURNS), "outputTokens": 10 * len(TURNS), "totalTokens": 110 * len(TURNS)}
        return {"stopReason": "end_turn", "usage": usage}
    update("from_the_future")
    is_first = MANNER in ("forgets", "loses") and "not accepted" not in text
    say("no envelope" if is_first else DONE)
    update("usage_update", used=1, size=2, cost={"amount": 0.25, "currency": "USD"})
    return {"stopReason": {"invalid": "tired", "cut_short": "max_tokens"}.get(MANNER, "end_turn")}


print("A wrapper's banner", flush=True)
for line in sys.stdin:
    with open(f"{os.environ['OUT']}/heard", "a") as heard:
        heard.write(line)
    request = json.loads(line)
    match request["method"]:
        case "initialize":
            logins = [{"id": "key", "name": "Use a key"}]
            can = {"loadSession": MANNER == "loses"}
            send(id=request["id"], result={"protocolVersion": 1, "authMethods": logins, "agentCapabilities": can})
        case "session/new" if MANNER == "login":
            send(id=request["id"], error={"code": -32000, "message": "Authentication required"})
        case "session/new":
            send(id=request["id"], result={"sessionId": "s"})
        case "session/load":
            send(id=request["id"], error={"code": -32002, "message": "not found"})
        case "session/prompt":
            send(id=request["id"], result=prompted(request["params"]["prompt"][0]["text"]))
