// The scenario's agent on the official TypeScript SDK: `agent.js STATE_DIR [--listen]`.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import {
  createNodeHttpHandler,
  createNodeWebSocketUpgradeHandler,
} from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import { WebSocketServer } from "ws";

const state = process.argv[2] ?? usage();
const sessions = new Map<string, Session>();
let hasFiles = false;

class Session {
  turn = new AbortController();

  constructor(
    readonly sessionId: string,
    readonly cwd: string,
    readonly client: acp.AgentContext,
  ) {
    sessions.set(sessionId, this);
  }

  async answer(text: string): Promise<void> {
    this.remember({ sessionUpdate: "user_message_chunk", content: { type: "text", text } });
    const [command, first = "", second = "", third = ""] = text.split(" ");
    if (command === "/count") {
      for (let n = 1; n <= Number(first); n++) await this.say(String(n));
    } else if (command === "/wait") {
      await Promise.all([once(this.turn.signal, "abort"), this.say("waiting")]);
    } else if ((command === "/read" || command === "/copy") && !hasFiles) {
      await this.say("no files");
    } else if (command === "/read") {
      const lines = this.read(first, { line: Number(second), limit: Number(third) });
      await this.say(await lines.catch((error: acp.RequestError) => `error ${error.code}`));
    } else if (command === "/copy") {
      await this.copy(first, second);
    } else {
      const content = { type: "text", text: "echoing" } as const;
      await this.send({ sessionUpdate: "agent_thought_chunk", content });
      await this.say(text);
    }
  }

  async copy(from: string, to: string): Promise<void> {
    const { sessionId } = this;
    const content = await this.read(from);
    const path = join(this.cwd, to);
    const toolCallId = randomUUID();
    await this.send({
      sessionUpdate: "tool_call",
      toolCallId,
      title: `Copy ${from} to ${to}`,
      kind: "edit",
      content: [{ type: "diff", path, newText: content }],
    });
    const report = (status: acp.ToolCallStatus) =>
      this.send({ sessionUpdate: "tool_call_update", toolCallId, status });

    const { outcome } = await this.client.request(acp.methods.client.session.requestPermission, {
      sessionId,
      toolCall: { toolCallId },
      options: [
        { optionId: "no", name: "Reject", kind: "reject_once" },
        { optionId: "yes", name: "Allow", kind: "allow_once" },
      ],
    });
    if (outcome.outcome !== "selected") return report("failed");
    if (outcome.optionId !== "yes") {
      await report("failed");
      return this.say("rejected");
    }
    await report("in_progress");
    await this.client.request(acp.methods.client.fs.writeTextFile, { sessionId, path, content });
    await report("completed");
  }

  async read(name: string, range: { line?: number; limit?: number } = {}): Promise<string> {
    const { sessionId, cwd } = this;
    const request: acp.ReadTextFileRequest = { sessionId, path: join(cwd, name), ...range };
    return (await this.client.request(acp.methods.client.fs.readTextFile, request)).content;
  }

  say(text: string): Promise<void> {
    return this.send({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  }

  send(update: acp.SessionUpdate): Promise<void> {
    this.remember(update);
    return this.show(update);
  }

  show(update: acp.SessionUpdate): Promise<void> {
    const { sessionId } = this;
    return this.client.notify(acp.methods.client.session.update, { sessionId, update });
  }

  remember(update: acp.SessionUpdate): void {
    appendFileSync(join(state, this.sessionId), `${JSON.stringify(update)}\n`);
  }
}

function usage(): never {
  throw new Error("usage: agent.js STATE_DIR [--listen]");
}

mkdirSync(state, { recursive: true });
const agent = acp
  .agent()
  .onRequest(acp.methods.agent.initialize, ({ params }) => {
    const files = params.clientCapabilities?.fs;
    hasFiles = Boolean(files?.readTextFile && files.writeTextFile);
    return {
      protocolVersion: acp.PROTOCOL_VERSION,
      agentInfo: { name: "typescript-agent", version: "1.0.0" },
      agentCapabilities: { loadSession: true },
    };
  })
  .onRequest(acp.methods.agent.session.new, ({ params, client }) => {
    const { sessionId } = new Session(randomUUID(), params.cwd, client);
    writeFileSync(join(state, sessionId), "");
    return { sessionId };
  })
  .onRequest(acp.methods.agent.session.load, async ({ params: { sessionId, cwd }, client }) => {
    if (!readdirSync(state).includes(sessionId)) throw acp.RequestError.sessionNotFound(sessionId);
    const session = new Session(sessionId, cwd, client);
    const history = readFileSync(join(state, sessionId), "utf8").split("\n").filter(Boolean);
    for (const line of history) await session.show(JSON.parse(line));
  })
  .onRequest(acp.methods.agent.session.prompt, async ({ params }) => {
    const session = sessions.get(params.sessionId);
    if (!session) throw acp.RequestError.sessionNotFound(params.sessionId);
    const turn = new AbortController();
    session.turn = turn;
    const text = params.prompt.map((block) => (block.type === "text" ? block.text : "")).join("");
    await session.answer(text).catch((error: unknown) => {
      if (!turn.signal.aborted) throw error;
    });
    return { stopReason: turn.signal.aborted ? "cancelled" : "end_turn" };
  })
  .onNotification(acp.methods.agent.session.cancel, ({ params }) => {
    sessions.get(params.sessionId)?.turn.abort();
  });

if (process.argv[3] === "--listen") {
  const server = new AcpServer({ agent });
  const sockets = new WebSocketServer({ noServer: true });
  const http = createServer(createNodeHttpHandler(server));
  http.on("upgrade", createNodeWebSocketUpgradeHandler(server, sockets));
  await once(http.listen(0, "127.0.0.1"), "listening");
  console.log(`http://127.0.0.1:${(http.address() as AddressInfo).port}/acp`);
} else {
  agent.connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
}
