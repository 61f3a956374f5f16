// The official SDK's version 2 client, with the mock agent's commands: `client-v2.js AGENT...`.
// It runs a turn, a permission, a cancel and a replay, and throws where one goes wrong.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk/experimental/v2";

const { session } = acp.methods.agent;
const arrivals = new EventEmitter();
/** The updates since the last prompt or resume. */
let updates: acp.SessionUpdate[] = [];
/** What the user does at a question: picks an option of this kind, or cancels the turn. */
let choice: "allow_once" | "cancel" = "allow_once";
let questions = 0;

async function until<T extends acp.SessionUpdate>(
  wanted: (update: acp.SessionUpdate) => update is T,
): Promise<T> {
  for (;;) {
    const found = updates.find(wanted);
    if (found) return found;
    await once(arrivals, "update");
  }
}

function isIdle(update: acp.SessionUpdate): update is acp.SessionUpdate & acp.IdleStateUpdate {
  return acp.SessionUpdate.isStateUpdate(update) && update.state === "idle";
}

function said(): string {
  const chunks = updates.filter(acp.SessionUpdate.isAgentMessageChunk);
  return chunks
    .map(({ content }) => (acp.ContentBlock.isText(content) ? content.text : ""))
    .join("");
}

function states(): string[] {
  return updates.filter(acp.SessionUpdate.isStateUpdate).map((update) => update.state);
}

function userMessages(): string[] {
  const { isUserMessage, isUserMessageChunk } = acp.SessionUpdate;
  const ids = updates.flatMap((it) =>
    isUserMessage(it) || isUserMessageChunk(it) ? it.messageId : [],
  );
  return [...new Set(ids)];
}

async function ask(
  request: acp.RequestPermissionRequest,
  agent: acp.ClientContext,
  withdrawn: AbortSignal,
): Promise<acp.RequestPermissionResponse> {
  questions++;
  const option = request.options.find((option) => option.kind === choice);
  if (option) return { outcome: { outcome: "selected", optionId: option.optionId } };
  // In version 2 it is the agent that withdraws the questions of a cancelled turn.
  const cancel = agent.notify(session.cancel, { sessionId: request.sessionId });
  await Promise.all([once(withdrawn, "abort"), cancel]);
  arrivals.emit("withdrawn");
  return { outcome: { outcome: "cancelled" } };
}

async function follow(agent: acp.ClientContext): Promise<void> {
  const hello = await agent.request(acp.methods.agent.initialize, {
    protocolVersion: acp.PROTOCOL_VERSION,
    info: { name: "typescript-client", version: "1.0.0" },
    capabilities: {},
  });
  assert.equal(hello.protocolVersion, 2);
  const cwd = process.cwd();
  const { sessionId } = await agent.request(session.new, { cwd });
  const prompts: string[] = [];
  const prompt = async (text: string) => {
    updates = [];
    const taken = await agent.request(session.prompt, {
      sessionId,
      prompt: [{ type: "text", text }],
    });
    prompts.push(taken.messageId);
  };

  await prompt("/echo héllo");
  assert.equal((await until(isIdle)).stopReason, "end_turn");
  assert.deepEqual([said(), states(), userMessages()], ["héllo", ["running", "idle"], prompts]);

  await prompt("/tool");
  assert.equal((await until(isIdle)).stopReason, "end_turn");
  assert.equal(questions, 1);
  assert.equal(updates.findLast(acp.SessionUpdate.isToolCallUpdate)?.status, "completed");

  await prompt("/wait");
  await until(acp.SessionUpdate.isAgentMessageChunk);
  await agent.notify(session.cancel, { sessionId });
  assert.equal((await until(isIdle)).stopReason, "cancelled");

  choice = "cancel";
  await Promise.all([once(arrivals, "withdrawn"), prompt("/tool")]);
  assert.equal((await until(isIdle)).stopReason, "cancelled");

  await agent.request(session.close, { sessionId });
  updates = [];
  await agent.request(session.resume, { sessionId, cwd, replayFrom: { type: "start" } });
  await until(isIdle);
  assert.deepEqual(userMessages(), prompts);
  assert.ok(said().startsWith("héllo"));
  assert.equal(updates.filter(acp.SessionUpdate.isReplayComplete).length, 1);
  assert.equal(questions, 2);
}

const [command, ...args] = process.argv.slice(2);
if (!command) throw new Error("usage: client-v2.js AGENT...");
const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });

await acp
  .client()
  .onNotification(acp.methods.client.session.update, ({ params }) => {
    updates.push(params.update);
    arrivals.emit("update");
  })
  .onRequest(acp.methods.client.session.requestPermission, (cx) =>
    ask(cx.params, cx.agent, cx.signal),
  )
  .connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), follow)
  .finally(() => child.stdin.end());
