"""A scripted model on loopback for the real agent CLIs, in the Anthropic, Responses, Chat and Gemini wire formats.

`model_server.py SCRIPT LOG COMMAND...` serves while the command runs, and exits as it does. SCRIPT is a JSON list with
a step for each request. It is read anew each time, and its last step repeats. LOG gains a line for each request.

| Step | The model |
|---|---|
| `{"say": text}` | replies, which ends the turn |
| `{"shell": command, "extra": {...}}` | calls the CLI's shell tool, with any further arguments |
| `{"write": [path, content]}` | calls the CLI's tool for writing a file |
| `{"tool": [name, arguments]}` | calls that tool |
| `{"calls": [step, ...]}` | makes several calls at once |
| `{"status": code}` | fails |

A step may also have `after`, a path that must exist before it is answered; `drip`, the seconds over which a reply is
streamed; and `tokens`, the input tokens to report. A request for a conversation's title takes no step, and is not logged.
"""

import http.server
import json
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

PORT = 18080


def calls_in(step, number, shell, write):
    """Each call's id, tool and arguments. `shell` and `write` spell a call as the CLI does."""
    for index, call in enumerate(step.get("calls", [] if "say" in step else [step])):
        if "shell" in call:
            name, arguments = shell(call["shell"])
            arguments |= call.get("extra", {})
        elif "write" in call:
            name, arguments = write(*call["write"])
        else:
            name, arguments = call["tool"]
        yield f"call_{number}_{index}", name, arguments


def anthropic(step, number, request):
    is_pi = any(tool["name"] in ("read", "write", "bash") for tool in request.get("tools", []))

    def shell(command):
        return "bash" if is_pi else "Bash", {"command": command}

    def write(path, content):
        if is_pi:
            return "write", {"path": path, "content": content}
        return "Write", {"file_path": path, "content": content}

    blocks = []
    if "say" in step:
        pieces = step["say"] if "drip" in step else [step["say"]]
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces]))
    for call, name, arguments in calls_in(step, number, shell, write):
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        blocks.append(({"type": "tool_use", "id": call, "name": name, "input": {}}, [delta]))
    usage = {"input_tokens": step.get("tokens", 1000), "output_tokens": 50}
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
    }
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if "say" in step else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def responses(step, number, request):
    def shell(command):
        return "exec_command", {"cmd": command}

    def write(path, content):
        lines = "".join(f"+{line}\n" for line in content.splitlines())
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"

    items = []
    if "say" in step:
        content = [{"type": "output_text", "text": step["say"]}]
        items.append({"id": f"item_{number}", "type": "message", "role": "assistant", "content": content})
    for call, name, arguments in calls_in(step, number, shell, write):
        item = {"id": f"item_{call}", "call_id": call, "name": name}
        if isinstance(arguments, str):
            items.append(item | {"type": "custom_tool_call", "input": arguments})
        else:
            items.append(item | {"type": "function_call", "arguments": json.dumps(arguments)})
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    for index, item in enumerate(items):
        for stage in ("added", "done"):
            yield {"type": f"response.output_item.{stage}", "output_index": index, "item": item}
    usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
    response = {"id": f"resp_{number}", "status": "completed", "output": items, "usage": usage}
    yield {"type": "response.completed", "response": response}


def chat(step, number, request):
    def shell(command):
        return "bash", {"command": command, "description": "a command"}

    def write(path, content):
        return "write", {"filePath": path, "content": content}

    calls = [
        {"index": index, "id": call, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (call, name, arguments) in enumerate(calls_in(step, number, shell, write))
    ]
    delta = {"tool_calls": calls} if calls else {"content": step["say"]}
    head = {"id": f"chat_{number}", "object": "chat.completion.chunk", "model": request["model"]}
    yield {**head, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    yield {**head, "choices": [ending], "usage": {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}}


def gemini(step, number, request):
    def shell(command):
        return "run_shell_command", {"command": command}

    def write(path, content):
        return "write_file", {"file_path": path, "content": content}

    parts = [{"functionCall": {"name": name, "args": args}} for _, name, args in calls_in(step, number, shell, write)]
    candidate = {"content": {"role": "model", "parts": parts or [{"text": step["say"]}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 50, "totalTokenCount": 1050}
    yield {"candidates": [candidate], "usageMetadata": usage}


WIRES = {"/messages": anthropic, "/responses": responses, "/chat/completions": chat, ":streamGenerateContent": gemini}


def asks_for_a_title(request):
    shape = (request.get("text") or request.get("output_config") or {}).get("format") or {}
    if "title" in shape.get("schema", {}).get("properties", {}):
        return True
    return not request.get("tools") and "You are a title generator" in json.dumps(request.get("messages", [])[:1])


def serve(script, log):
    lock = threading.Lock()
    answered = []

    def step_for(request):
        if asks_for_a_title(request):
            return {"say": '{"title": "T"}'}, 0
        with lock, log.open("a") as lines:
            steps = json.loads(script.read_text())
            answered.append(steps[min(len(answered), len(steps) - 1)])
            lines.write(json.dumps(request) + "\n")
            return answered[-1], len(answered)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            wire = next((wire for end, wire in WIRES.items() if self.path.partition("?")[0].endswith(end)), None)
            if not wire:
                self.send_error(404)
                return
            step, number = step_for(request)
            while "after" in step and not Path(step["after"]).exists():
                time.sleep(0.02)
            if "status" in step:
                error = {"type": "authentication_error", "message": "scripted refusal", "code": step["status"]}
                self.answer(step["status"], "application/json", [json.dumps({"type": "error", "error": error})])
                return
            pieces = []
            for event in wire(step, number, request):
                name = f"event: {event['type']}\n" if "type" in event else ""
                pieces.append(f"{name}data: {json.dumps(event)}\n\n")
            if wire is chat:
                pieces.append("data: [DONE]\n\n")
            self.answer(200, "text/event-stream", pieces, step.get("drip", 0))

        def answer(self, status, kind, pieces, seconds=0):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(sum(map(len, pieces))))
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece.encode())
                time.sleep(seconds / len(pieces))

        def log_message(self, *arguments):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    # A CLI that is interrupted hangs up, and the traceback would land on the terminal under test.
    server.handle_error = lambda *arguments: None
    threading.Thread(target=server.serve_forever, daemon=True).start()


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must run with only loopback"
    serve(Path(sys.argv[1]), Path(sys.argv[2]))
    command = subprocess.Popen(sys.argv[3:])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(command.wait())
