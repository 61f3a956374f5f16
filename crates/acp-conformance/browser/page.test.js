// @ts-check

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { chunk, connection, entry, HOSTILE, open, raw, report, update } from "./pages.js";

/** @import { Page } from "playwright-core" */

/**
 * @param {Page} page
 * @param {string} words
 */
async function find(page, words) {
  await page.fill("#find", words);
  await page.waitForSelector("#hits:not(:empty)");
}

/**
 * Presses a button, and returns what it copied.
 * @param {Page} page
 * @param {string} within
 * @param {string} name
 */
async function copy(page, within, name) {
  await page.evaluate(() => navigator.clipboard.writeText(""));
  await page.locator(within).getByRole("button", { name }).click();
  await page.locator(within).getByText("Copied").first().waitFor();
  await page.waitForFunction(async () => (await navigator.clipboard.readText()) !== "");
  return page.evaluate(() => navigator.clipboard.readText());
}

/** @param {Page} page */
const shownConnection = (page) => page.innerText("#connection option:checked");

/** @param {Page} page */
const focused = (page) => page.evaluate(() => document.activeElement?.id || document.activeElement?.className || document.activeElement?.tagName);

/** @type {(messageId: string, text: string) => string} */
const part = (messageId, text) => update({ sessionUpdate: "agent_message_chunk", messageId, content: { type: "text", text } });

const BANNER = "#stdio\\.clean-stdout";

/** A client that prompts, and refuses whatever it is asked. */
const CLIENT = `
  const agent = require("child_process").spawn(process.argv[1], process.argv.slice(2));
  const send = (message) => agent.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\\n");
  send({ id: 0, method: "initialize", params: { protocolVersion: 1 } });
  require("readline").createInterface(agent.stdout).on("line", (line) => {
    const { id, method, result } = JSON.parse(line);
    if (method) id === undefined || send({ id, error: { code: -32601, message: "No" } });
    else if (id === 0) send({ id: 1, method: "session/new", params: { cwd: process.cwd(), mcpServers: [] } });
    else if (id === 1) send({ id: 2, method: "session/prompt", params: { sessionId: result.sessionId, prompt: [] } });
    else process.exit();
  });`;

/** The second and the third connection each break a rule. */
const three = () =>
  report(["check", "a.jsonl", "b.jsonl", "c.jsonl"], {
    "a.jsonl": connection([chunk("A needle, "), chunk("and more")]),
    "b.jsonl": connection([raw("Starting up")]),
    "c.jsonl": connection([update({ sessionUpdate: "usage_update", used: "many", size: 2 }), chunk("another needle")]),
  });

test("a peer's text stays text, and the page loads nothing", async () => {
  const { page, surprises } = await open([chunk(HOSTILE)]);
  await page.locator(".row > summary").nth(5).click();
  assert.match(await page.innerText(".target pre"), /<b>bold<\/b>\\u\{202e\}/);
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
  await find(page, "word");
  assert.equal(await page.innerText("#hits"), "1 of 50,000");
  await page.keyboard.press("Shift+Enter");
  assert.equal(await page.innerText(".target .spine b"), "100004");
  assert.ok((await page.locator(".row").count()) <= 200);
  assert.deepEqual(surprises, []);
});

test("nothing is wider than a phone", async () => {
  const { page } = await open([chunk("long".repeat(400))], 360);
  await page.locator(".row > summary").nth(5).click();
  const overflows = await page.$$eval("html, #rows", (nodes) => nodes.map((node) => node.scrollWidth - node.clientWidth));
  assert.deepEqual(overflows, [0, 0]);
});

test("a failed rule has the command that repeats it, and the command, a frame and a link can be copied", async () => {
  const { page, cwd, stdout } = await open([]);
  const command = await copy(page, BANNER, "Copy command");
  assert.ok(stdout.includes(`rerun: ${command}\n`));
  const again = spawnSync(command, { cwd, shell: true, encoding: "utf8" });
  assert.match(again.stdout, /nonconformant: 0 passed, 1 failed/);

  await page.click(`${BANNER} .excerpt`);
  assert.equal(await copy(page, ".target", "Copy frame"), HOSTILE);
  assert.match(await copy(page, ".target", "Copy link"), /page\.html#frame-0-6$/);
  assert.match(await copy(page, BANNER, "Copy link"), /page\.html#stdio\.clean-stdout$/);
});

for (const size of [5_000, 3_000_000]) {
  test(`an offence behind ${size} characters is shown and marked`, async () => {
    const tool = { sessionUpdate: "tool_call", toolCallId: "t", title: "😀é".repeat(size / 2), status: "exploded" };
    const { page } = await report(["check", "t.jsonl"], { "t.jsonl": connection([update(tool)]) });
    assert.equal(await page.innerText(".excerpt mark"), '"status":"exploded"');
    await page.click(".excerpt");
    const marks = page.locator(".target pre mark.offence");
    assert.equal((await marks.allInnerTexts()).join(""), '"status":"exploded"');
    const [mark, list] = [await marks.last().boundingBox(), await page.locator("#rows").boundingBox()];
    assert.ok(mark && list && mark.y > list.y && mark.y < list.y + list.height);
  });
}

test("a rule that was not exercised says why, and names its flag", async () => {
  const { page } = await report(["client", "--only", "cancel.late-updates", "--", "node", "-e", CLIENT, "{agent}"]);
  await page.click(".topic > summary");
  assert.match(await page.innerText("#cancel\\.late-updates"), /Why: only a person[^]*To exercise it: --cancel-signal/);
});

test("the verdict says that a stale baseline or --strict failed the run, and that --only narrowed it", async () => {
  const files = { "t.jsonl": connection([update({ sessionUpdate: "usage_update", used: 1, size: 2, vendor: 1 })]), known: ["rpc.version"] };
  /** @param {string[]} flags */
  const header = async (...flags) => (await report(["check", ...flags, "t.jsonl"], files)).page.innerText("header");
  assert.match(await header("--baseline", "known"), /Nonconformant\n[^]*the baseline is stale/i);
  assert.match(await header("--strict"), /Nonconformant\n[^]*fails the run under --strict/i);
  assert.match(await header("--only", "rpc.*"), /narrowed by --only rpc\.\*/);
});

test("topics count their failures, and the timeline starts at the flagged frame", async () => {
  const { page } = await open(Array.from({ length: 500 }, (_, used) => update({ sessionUpdate: "usage_update", used, size: 999 })));
  assert.match(await page.locator(".topic > summary", { hasText: "stdio" }).innerText(), /1 failed/);
  assert.equal(await page.locator(".topic > summary .flag.fail").count(), 1);
  assert.match(await shownConnection(page), /● talk.jsonl · \d flagged/);
  assert.equal(await page.innerText(".target.fail .flag"), "stdio.clean-stdout");
  await page.getByRole("button", { name: "first", exact: true }).click();
  await page.click("#flagged a");
  assert.equal(await page.innerText(".target .spine b"), "506");
});

test("the search finds words across chunks, far into a frame, and behind JSON's escapes", async () => {
  const usage = update({ sessionUpdate: "usage_update", used: 1, size: 2 });
  const escaped = chunk("Z").replace("Z", String.raw`caf\u00e9 \"quoted\"`);
  const { page } = await open([chunk("The qu"), usage, chunk("ick br"), chunk("own fox"), chunk(`${"x".repeat(9000)} far away`), escaped]);
  for (const [words, line, marked] of [
    ["Quick Brown", "6", "quick brown"],
    ["far away", "10", "far away"],
    ['CAFÉ "quoted"', "11", String.raw`caf\u00e9 \"quoted\"`],
  ]) {
    await page.fill("#find", words);
    await page.keyboard.press("Enter");
    assert.equal(await page.innerText("#hits"), "1 of 1");
    assert.equal(await page.innerText(".target .spine b"), line);
    assert.equal(await page.innerText(".target mark.current"), marked);
  }
  await page.fill("#find", "(nowhere");
  await page.getByText("No match", { exact: true }).waitFor();
});

test("next and previous go through the matches of every connection", async () => {
  const { page } = await three();
  await find(page, "needle");
  const place = async () => `${await page.innerText("#hits")} ${(await shownConnection(page)).match(/\w\.jsonl/)?.[0]}`;
  assert.equal(await place(), "2 of 2 c.jsonl");
  await page.click("#next");
  assert.equal(await place(), "1 of 2 a.jsonl");
  await page.click("#previous");
  assert.equal(await place(), "2 of 2 c.jsonl");
});

test("a request and its response link to each other, also where both sides use one id", async () => {
  const { page } = await open([entry("agent", { id: 2, method: "_x/ask" }), entry("client", { id: 2, result: {} })]);
  await page.locator(".row > summary").nth(4).click();
  await page.click(".target .partner");
  await page.waitForURL(/#frame-0-9$/);
  assert.match(await page.innerText(".target .label"), /result session\/prompt/);
  await page.click(".target .partner");
  await page.waitForURL(/#frame-0-5$/);
  assert.equal(await page.innerText(".target .spine b"), "5");
});

test("the address names the connection that is shown", async () => {
  const { page } = await three();
  /** @param {string} name */
  const shows = (name) => page.locator("#connection option:checked", { hasText: name }).waitFor({ state: "attached" });
  await shows("b.jsonl");
  await page.click("#shape\\.params .excerpt");
  await shows("c.jsonl");
  await page.goBack();
  await shows("b.jsonl");
  await page.goForward();
  await page.selectOption("#connection", { index: 0 });
  await page.locator(".row > summary").nth(2).click();
  const later = await page.context().newPage();
  await later.goto(page.url());
  assert.match(await shownConnection(later), /a\.jsonl/);
  assert.equal(await later.innerText(".target .spine b"), "3");
  await page.goBack();
  await shows("c.jsonl");
});

test("the keyboard keeps its place when the page is drawn again", async () => {
  const { page } = await three();
  await page.focus("#connection");
  await page.keyboard.press("ArrowUp");
  assert.match(await shownConnection(page), /a\.jsonl/);
  assert.equal(await focused(page), "connection");
  await page.keyboard.press("Tab");
  await page.keyboard.type("needle");
  await page.keyboard.press("Enter");
  assert.equal(await focused(page), "find");
  await page.focus(".chip.fail");
  await page.keyboard.press("Space");
  assert.equal(await focused(page), "chip fail");

  const long = (await open(Array.from({ length: 500 }, () => chunk("word ")))).page;
  await long.focus(".run > summary");
  await long.keyboard.press("Enter");
  assert.equal(await long.innerText("summary:focus .spine b"), "6");
  await long.getByRole("button", { name: "later" }).press("Enter");
  assert.equal(await long.innerText("summary:focus .spine b"), "201");
});

test("a line of a log that starts with a bracket is shown as it is", async () => {
  const line = '[INFO]  listening, "text":"on" {port: 80}';
  const { page } = await report(["check", "t.jsonl"], { "t.jsonl": connection([raw(line)]) });
  assert.equal(await page.innerText(".target pre"), line);
  assert.equal(await page.textContent(".target .gist"), line);

  const dying = await report(["agent", "--only", "init.respond", "--", "node", "-e", `console.error(${JSON.stringify(line)})`]);
  assert.ok((await dying.page.innerText("header")).includes(line));
});

test("connections with long names can be told apart", async () => {
  const folder = "recordings/of the nightly run on the build machine";
  const names = ["linux/monday", "linux/tuesday", "macos/monday"].map((name) => `${folder}/${name}/a long name that they all share.jsonl`);
  const { page } = await report(["check", ...names], Object.fromEntries(names.map((name) => [name, connection([])])), 360);
  const starts = (await page.locator("#connection option").allInnerTexts()).map((text) => text.slice(0, 20));
  assert.equal(new Set(starts).size, 3);
  assert.equal(await page.innerText("#name"), names[0]);
});

test("the frames of version 2 are understood, and the page says that it is a preview", async () => {
  const info = { name: "second", version: "1" };
  const lines = [
    entry("client", { id: 0, method: "initialize", params: { protocolVersion: 2, info } }),
    entry("agent", { id: 0, result: { protocolVersion: 2, info, capabilities: { session: {} } } }),
    entry("client", { id: 1, method: "session/new", params: { cwd: "/project" } }),
    entry("agent", { id: 1, result: { sessionId: "s" } }),
    entry("client", { id: 2, method: "session/prompt", params: { sessionId: "s", prompt: [{ type: "text", text: "Hi" }] } }),
    entry("agent", { id: 2, result: { messageId: "u" } }),
    update({ sessionUpdate: "user_message", messageId: "u", content: [{ type: "text", text: "Hi" }] }),
    update({ sessionUpdate: "state_update", state: "running" }),
    part("a", "inter"),
    part("b", "other"),
    part("a", "leaved"),
    update({ sessionUpdate: "terminal_output_chunk", terminalId: "t", data: btoa("compiled") }),
    update({ sessionUpdate: "state_update", state: "idle", stopReason: "end_turn" }),
  ];
  const { page } = await report(["check", "t.jsonl"], { "t.jsonl": lines });
  assert.match(await page.innerText("header"), /ACP v2, a preview.*schema: \S+ \d+\.\d+/);
  const gists = await page.locator(".gist").allInnerTexts();
  assert.deepEqual(gists, ["second", "second", "/project", "s", "Hi", "u", "Hi", "running", "inter", "other", "leaved", "compiled", "idle · end_turn"]);
  for (const words of ["interleaved", "compiled"]) {
    await page.fill("#find", words);
    await page.keyboard.press("Enter");
    assert.equal(await page.innerText(".target mark.current"), words);
  }
});
