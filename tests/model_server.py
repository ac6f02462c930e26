"""A scripted model on loopback, speaking the Anthropic and Responses wire formats, for the real agent CLIs.

As a script: `model_server.py SCRIPT LOG COMMAND...` serves while the command runs, and exits as it does.
A step of the script is {"say": text}, {"shell": command}, {"write": [path, content]} or {"status": code}.
The last step repeats.
"""

import http.server
import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

PORT = 18080


def anthropic(step, number, request):
    usage = {"input_tokens": 1000, "output_tokens": 50}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    if "say" in step:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["say"]}
    else:
        offered = {tool["name"].lower(): tool["name"] for tool in request.get("tools", [])}
        if "shell" in step:
            name, arguments = offered.get("bash", "Bash"), {"command": step["shell"], **step.get("extra", {})}
        else:
            name = offered["write"]
            arguments = {"path" if name == "write" else "file_path": step["write"][0], "content": step["write"][1]}
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn" if "say" in step else "tool_use"},
        "usage": usage,
    }
    yield {"type": "message_stop"}


def responses(step, number, request):
    item = {"id": f"item_{number}", "call_id": f"call_{number}"}
    if "say" in step:
        item |= {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step["say"]}]}
    elif "shell" in step:
        item |= {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": step["shell"]})}
    else:
        patch = "*** Begin Patch\n*** Add File: {}\n+{}*** End Patch\n".format(*step["write"])
        item |= {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
    usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    for stage in ("added", "done"):
        yield {"type": f"response.output_item.{stage}", "output_index": 0, "item": item}
    yield {
        "type": "response.completed",
        "response": {"id": f"resp_{number}", "status": "completed", "output": [item], "usage": usage},
    }


def serve(steps, log):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            log.append(request)
            step = steps[min(len(log), len(steps)) - 1]
            if "status" in step:
                body = json.dumps(
                    {"type": "error", "error": {"type": "authentication_error", "message": "scripted refusal"}}
                )
            else:
                wire = anthropic if "/messages" in self.path else responses
                body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in wire(step, len(log), request))
            self.send_response(step.get("status", 200))
            self.send_header("Content-Type", "application/json" if "status" in step else "text/event-stream")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must run with only loopback"
    requests = []
    serve(json.loads(Path(sys.argv[1]).read_text()), requests)
    status = subprocess.call(sys.argv[3:])
    Path(sys.argv[2]).write_text(json.dumps(requests))
    sys.exit(status)
