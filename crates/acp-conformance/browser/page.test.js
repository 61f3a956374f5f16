// @ts-check
// Opens pages of `check --html` in headless Chromium.
// ACP_CONFORMANCE names the harness, and CHROMIUM the browser if that is not `chromium` on PATH.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const HOSTILE = "</script><img src=x onerror=alert(1)><b>bold</b>\u202e";
const harness = process.env.ACP_CONFORMANCE ?? fileURLToPath(new URL("../../../target/debug/acp-conformance", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "acp-page-"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/**
 * @param {"client" | "agent"} from
 * @param {object} message
 */
const entry = (from, message) => JSON.stringify({ from, message: { jsonrpc: "2.0", ...message } });

/** @param {object} content */
const update = (content) => entry("agent", { method: "session/update", params: { sessionId: "s", update: content } });

/** @param {string} text */
const chunk = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

/**
 * Opens the report on a turn with these lines in it, the last of which is followed by a banner.
 * @param {string[]} turn
 * @param {number} width
 */
async function open(turn, width = 1280) {
  const lines = [
    entry("client", { id: 0, method: "initialize", params: { protocolVersion: 1 } }),
    entry("agent", { id: 0, result: { protocolVersion: 1 } }),
    entry("client", { id: 1, method: "session/new", params: { cwd: "/project", mcpServers: [] } }),
    entry("agent", { id: 1, result: { sessionId: "s" } }),
    entry("client", { id: 2, method: "session/prompt", params: { sessionId: "s", prompt: [{ type: "text", text: HOSTILE }] } }),
    ...turn,
    JSON.stringify({ from: "agent", raw: HOSTILE }),
    entry("agent", { id: 2, result: { stopReason: "end_turn" } }),
  ];
  writeFileSync(join(folder, "talk.jsonl"), `${lines.join("\n")}\n`);
  assert.equal(spawnSync(harness, ["check", "--html", "page.html", "talk.jsonl"], { cwd: folder }).status, 1);

  const page = await browser.newPage({ viewport: { width, height: 800 } });
  page.setDefaultTimeout(300_000);
  const address = pathToFileURL(join(folder, "page.html")).href;
  /** Errors, dialogs and requests for anything but the page. @type {string[]} */
  const surprises = [];
  page.on("pageerror", (error) => surprises.push(error.message));
  page.on("dialog", (dialog) => surprises.push(dialog.message()));
  page.on("console", (message) => surprises.push(message.text()));
  page.on("request", (request) => request.url() === address || surprises.push(request.url()));
  await page.goto(address);
  await page.waitForSelector(".row");
  return { page, surprises };
}

test("a peer's text stays text, and the page loads nothing", async () => {
  const { page, surprises } = await open([chunk(HOSTILE)]);
  await page.locator(".row > summary").nth(5).click();
  await page.waitForSelector(".row pre");
  assert.match(await page.innerText(".row pre"), /<b>bold<\/b>\\u\{202e\}/);
  assert.equal(await page.locator("img, .gist b, pre b, .excerpt b").count(), 0);
  assert.deepEqual(surprises, []);
});

test("the filter narrows the rules by text and by outcome", async () => {
  const { page } = await open([]);
  const shown = () => page.locator(".rule:visible h3").allInnerTexts();
  await page.fill("#filter", "RPC.id-ECHO");
  assert.deepEqual(await shown(), ["rpc.id-echo"]);
  await page.click(".chip.fail");
  assert.ok(await page.isVisible("#no-match"));
  await page.fill("#filter", "");
  assert.deepEqual(await shown(), ["stdio.clean-stdout"]);
});

test("a run of chunks folds into one row, and unfolds", async () => {
  const { page } = await open(["One ", "two ", "three"].map(chunk));
  assert.equal(await page.locator(".row").count(), 8);
  assert.match(await page.innerText(".run"), /× 3\s+One two three/);
  await page.click(".run > summary");
  await page.waitForSelector(".run", { state: "detached" });
  assert.equal(await page.locator(".row").count(), 10);
});

test("among 100,000 frames a finding leads to its own, and few are drawn", async () => {
  const usage = update({ sessionUpdate: "usage_update", used: 1, size: 2 });
  const { page, surprises } = await open(Array.from({ length: 100_000 }, (_, index) => (index % 2 ? usage : chunk("word "))));
  await page.click("#stdio\\.clean-stdout .excerpt");
  await page.waitForSelector(".target pre");
  assert.equal(await page.innerText(".target .spine b"), "100006");
  const top = (await page.locator(".target pre").boundingBox())?.y ?? -1;
  assert.ok(top >= 0 && top < 600);
  assert.ok((await page.locator(".row").count()) <= 200);
  assert.deepEqual(surprises, []);
});

test("nothing is wider than a phone", async () => {
  const { page } = await open([chunk("long".repeat(400))], 360);
  await page.locator(".row > summary").nth(5).click();
  await page.waitForSelector(".row pre");
  const overflows = await page.$$eval("html, #rows", (nodes) => nodes.map((node) => node.scrollWidth - node.clientWidth));
  assert.deepEqual(overflows, [0, 0]);
});
