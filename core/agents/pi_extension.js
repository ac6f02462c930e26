// Reports pi's events to the run, in the terms of Claude Code's hooks. It fails open: the scan gives the verdict.
import { connect } from "node:net";
import { homedir } from "node:os";
import { fileURLToPath } from "node:url";

const SOCKET = `${process.env.SSSF_HOOK_FOLDER}/socket`;

function ask(name, context, fields = {}) {
  return new Promise((resolve) => {
    const chunks = [];
    const socket = connect(SOCKET);
    socket.on("data", (chunk) => chunks.push(chunk));
    socket.on("error", () => {});
    socket.on("close", () => {
      try {
        resolve(JSON.parse(Buffer.concat(chunks).toString()).hookSpecificOutput);
      } catch {
        resolve({});
      }
    });
    const session = context.sessionManager;
    const place = { cwd: context.cwd, session_id: session?.getSessionId(), transcript_path: session?.getSessionFile?.() };
    socket.end(JSON.stringify({ hook_event_name: name, ...place, ...fields }));
  });
}

// The file that pi's own tools take a path to mean.
function meant(path) {
  const plain = path.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ").replace(/^@/, "");
  return plain.startsWith("file://") ? fileURLToPath(plain) : plain.replace(/^~(?=\/|$)/, homedir());
}

function note(content) {
  return { customType: "sssf", content, display: true };
}

export default function (pi) {
  const report = (event, name) => pi.on(event, async (_, context) => void (await ask(name, context)));
  report("session_start", "SessionStart");
  report("session_compact", "SessionStart");
  report("ui_prompt_start", "PermissionRequest");
  report("ui_prompt_end", "PermissionAnswered");
  report("agent_settled", "Stop");

  pi.on("before_agent_start", async (event, context) => {
    const { additionalContext } = await ask("UserPromptSubmit", context, { prompt: event.prompt });
    if (additionalContext) return { message: note(additionalContext) };
  });

  pi.on("tool_call", async (event, context) => {
    const input = { ...event.input };
    if (typeof input.path === "string") input.path = meant(input.path);
    const call = { tool_use_id: event.toolCallId, tool_name: event.toolName, tool_input: input };
    const { permissionDecisionReason } = await ask("PreToolUse", context, call);
    if (permissionDecisionReason) return { block: true, reason: permissionDecisionReason };
  });

  pi.on("tool_result", async (event, context) => {
    const result = { tool_use_id: event.toolCallId, tool_response: event.content, is_error: event.isError };
    await ask("PostToolUse", context, result);
  });

  // pi's "turn" is one reply with its calls, so this is the last moment before the next request.
  pi.on("turn_end", async (event, context) => {
    if (!event.toolResults.length) return;
    const { additionalContext } = await ask("PostToolBatch", context);
    if (additionalContext) return { entries: [...event.entries, { type: "custom_message", ...note(additionalContext) }] };
  });
}
