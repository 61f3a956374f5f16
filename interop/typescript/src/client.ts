// The scenario's client on the official TypeScript SDK: `client.js STEP... -- AGENT...`.

import { spawn } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { createHttpStream } from "@agentclientprotocol/sdk/experimental/http-client";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { WebSocket } from "ws";

const SESSION_FILE = "session-id";

const titles = new Map<string, string>();
let sessionId = "";
/** The first word of the step that is running. */
let verb = "";

async function show(note: acp.SessionNotification, agent: acp.ClientContext): Promise<void> {
  const { update } = note;
  if (note.sessionId !== sessionId) console.log("another session");
  switch (update.sessionUpdate) {
    case "user_message_chunk":
      return console.log("user", text(update));
    case "agent_thought_chunk":
      return console.log("thought", text(update));
    case "agent_message_chunk":
      console.log("agent", text(update));
      if (verb === "cancel") await agent.notify(acp.methods.agent.session.cancel, { sessionId });
      return;
    case "tool_call":
      titles.set(update.toolCallId, update.title);
      console.log("tool", update.kind, update.title);
      for (const diff of update.content?.filter((item) => item.type === "diff") ?? []) {
        console.log("diff", basename(diff.path), `${Buffer.byteLength(diff.newText)} bytes`);
      }
      return;
    case "tool_call_update":
      return console.log(update.status ?? "none", title(update));
  }
}

async function ask(
  request: acp.RequestPermissionRequest,
  agent: acp.ClientContext,
): Promise<acp.RequestPermissionResponse> {
  console.log("question", title(request.toolCall));
  if (verb === "cancel") {
    await agent.notify(acp.methods.agent.session.cancel, { sessionId });
    return { outcome: { outcome: "cancelled" } };
  }
  const kind = verb === "allow" ? "allow_once" : "reject_once";
  const option = request.options.find((option) => option.kind === kind);
  if (!option) return { outcome: { outcome: "cancelled" } };
  return { outcome: { outcome: "selected", optionId: option.optionId } };
}

function title(call: acp.ToolCallUpdate): string {
  return titles.get(call.toolCallId) ?? "an unknown call";
}

function text({ content }: acp.ContentChunk): string {
  return JSON.stringify(content.type === "text" ? content.text : null);
}

function read({ path, line, limit }: acp.ReadTextFileRequest): acp.ReadTextFileResponse {
  if (!existsSync(path)) throw acp.RequestError.resourceNotFound(path);
  const lines = readFileSync(path, "utf8").split(/(?<=\n)/);
  const first = Math.max((line ?? 1) - 1, 0);
  return { content: lines.slice(first, first + (limit ?? lines.length)).join("") };
}

async function follow(steps: string[], agent: acp.ClientContext): Promise<void> {
  const hello = await agent.request(acp.methods.agent.initialize, {
    protocolVersion: acp.PROTOCOL_VERSION,
    clientInfo: { name: "typescript-client", version: "1.0.0" },
    clientCapabilities: { fs: { readTextFile: true, writeTextFile: true } },
  });
  if (hello.protocolVersion !== acp.PROTOCOL_VERSION) {
    throw new Error("the agent speaks another version");
  }
  const setup = { cwd: process.cwd(), mcpServers: [] };

  for (const step of steps) {
    verb = step.split(" ", 1).join();
    if (verb === "new") {
      ({ sessionId } = await agent.request(acp.methods.agent.session.new, setup));
      writeFileSync(SESSION_FILE, sessionId);
    } else if (verb === "load" && !hello.agentCapabilities?.loadSession) {
      console.log("cannot load");
    } else if (verb === "load") {
      sessionId = readFileSync(SESSION_FILE, "utf8");
      await agent.request(acp.methods.agent.session.load, { sessionId, ...setup }).then(
        () => console.log("loaded"),
        (error: acp.RequestError) => console.log(`error ${error.code}`),
      );
    } else {
      const { stopReason } = await agent.request(acp.methods.agent.session.prompt, {
        sessionId,
        prompt: [{ type: "text", text: step.slice(verb.length + 1) }],
      });
      console.log("stop", stopReason);
    }
  }
}

/** The stream to a URL or a command, and what is left to do once the SDK has closed it. */
function open(target: string, args: string[]): [acp.Stream, () => void] {
  const headers = { Authorization: `Bearer ${process.env.ACP_TOKEN}` };
  if (target.startsWith("ws://")) {
    return [createWebSocketStream(target, { headers, WebSocket }), () => {}];
  }
  if (target.startsWith("http://")) return [createHttpStream(target, { headers }), () => {}];
  const child = spawn(target, args, { stdio: ["pipe", "pipe", "inherit"] });
  const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
  return [stream, () => child.stdin.end()];
}

const divide = process.argv.indexOf("--");
const [command, ...args] = process.argv.slice(divide + 1);
if (divide < 0 || !command) throw new Error("usage: client.js STEP... -- AGENT...");
const [stream, hangUp] = open(command, args);

await acp
  .client()
  .onNotification(acp.methods.client.session.update, ({ params, agent }) => show(params, agent))
  .onRequest(acp.methods.client.session.requestPermission, (cx) => ask(cx.params, cx.agent))
  .onRequest(acp.methods.client.fs.readTextFile, ({ params }) => read(params))
  .onRequest(acp.methods.client.fs.writeTextFile, ({ params }) => {
    writeFileSync(params.path, params.content);
  })
  .connectWith(stream, (agent) => follow(process.argv.slice(2, divide), agent))
  .finally(hangUp);
