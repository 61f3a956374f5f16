// @ts-check
// Writes reports with the harness, and opens their pages in headless Chromium.
// ACP_CONFORMANCE names the harness, and CHROMIUM the browser if that is not `chromium` on PATH.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, afterEach } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const HOSTILE = "</script><img src=x onerror=alert(1)><b>bold</b>\u202e";
const harness = process.env.ACP_CONFORMANCE ?? fileURLToPath(new URL("../../../target/debug/acp-conformance", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "acp-page-"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/**
 * @param {"client" | "agent"} from
 * @param {object} message
 */
export const entry = (from, message) => JSON.stringify({ from, message: { jsonrpc: "2.0", ...message } });

/** @param {object} content */
export const update = (content) => entry("agent", { method: "session/update", params: { sessionId: "s", update: content } });

/** @param {string} text */
export const chunk = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

/**
 * A connection whose one turn has these lines in it, from line 6 on.
 * @param {string[]} turn
 */
export const connection = (turn) => [
  entry("client", { id: 0, method: "initialize", params: { protocolVersion: 1, clientInfo: { name: "c", version: "1" } } }),
  entry("agent", { id: 0, result: { protocolVersion: 1, agentInfo: { name: "a", version: "1" } } }),
  entry("client", { id: 1, method: "session/new", params: { cwd: "/project", mcpServers: [] } }),
  entry("agent", { id: 1, result: { sessionId: "s" } }),
  entry("client", { id: 2, method: "session/prompt", params: { sessionId: "s", prompt: [{ type: "text", text: HOSTILE }] } }),
  ...turn,
  entry("agent", { id: 2, result: { stopReason: "end_turn" } }),
];

/** @param {string} text */
export const raw = (text) => JSON.stringify({ from: "agent", raw: text });

/**
 * Runs the harness in a folder that holds `files`, and opens its report.
 * @param {string[]} words
 * @param {Record<string, string[]>} files
 */
export async function report(words, files = {}, width = 1280) {
  const cwd = mkdtempSync(join(folder, "run-"));
  for (const [name, lines] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), `${lines.join("\n")}\n`);
  }
  const run = spawnSync(harness, [words[0], "--html", "page.html", ...words.slice(1)], { cwd, encoding: "utf8" });
  assert.notEqual(run.status, 2, run.stderr);

  const context = await browser.newContext({ viewport: { width, height: 800 }, permissions: ["clipboard-read", "clipboard-write"] });
  const page = await context.newPage();
  page.setDefaultTimeout(120_000);
  const address = pathToFileURL(join(cwd, "page.html")).href;
  /** Errors, dialogs and requests for anything but the page. @type {string[]} */
  const surprises = [];
  page.on("pageerror", (error) => surprises.push(error.message));
  page.on("dialog", (dialog) => surprises.push(dialog.message()));
  page.on("console", (message) => surprises.push(message.text()));
  page.on("request", (request) => request.url() === address || surprises.push(request.url()));
  await page.goto(address);
  return { page, surprises, cwd, stdout: run.stdout };
}

/**
 * Opens the report on a turn with these lines in it, the last of which is followed by a banner.
 * @param {string[]} turn
 */
export const open = (turn, width = 1280) => report(["check", "talk.jsonl"], { "talk.jsonl": connection([...turn, raw(HOSTILE)]) }, width);
