// @ts-check
// Filters the rules and draws the timeline. A peer's text enters the page only through `element`,
// as text nodes.

/** @typedef {[line: number, fromAgent: number, label: string, ms: number | null, cut: number, text: string]} Frame */
/** @typedef {{ rule: string, outcome: string, message: string, offends: boolean }} Mark */
/** @typedef {{ name: string, omitted: number, frames: Frame[], marks: Record<number, Mark[] | undefined> }} Connection */
/** @typedef {{ first: number, count: number }} Row One frame, or a run of chunks, by index. */

/** How many rows are drawn at a time. */
const WINDOW = 200;

/** Control characters, and those that hide or reorder text. */
const INVISIBLE = /(?![\n\t\u200d])[\p{Cc}\p{Cf}]/gu;

/** @param {string} character */
const spell = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.map((child) => (typeof child === "string" ? child.replace(INVISIBLE, spell) : child)));
  return node;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
function byId(id, type) {
  const node = document.getElementById(id);
  if (!(node instanceof type)) throw new Error(`the page has no #${id}`);
  return node;
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((node) => node instanceof HTMLElement);
}

/** @param {number} count */
const number = (count) => count.toLocaleString("en");

function filterRules() {
  const words = byId("filter", HTMLInputElement).value.toLowerCase().split(/\s+/).filter(Boolean);
  const outcomes = all('.chip[aria-pressed="true"]').map((chip) => chip.dataset.outcome);
  for (const rule of all(".rule")) {
    const text = `${rule.dataset.topic} ${rule.textContent}`.toLowerCase();
    const wanted = outcomes.length === 0 || outcomes.includes(rule.dataset.outcome);
    rule.hidden = !wanted || !words.every((word) => text.includes(word));
  }
  for (const group of all(".group")) {
    group.hidden = all(".rule", group).every((rule) => rule.hidden);
    if (group instanceof HTMLDetailsElement) group.open = words.length + outcomes.length > 0;
  }
  byId("no-match", HTMLElement).hidden = all(".rule").some((rule) => !rule.hidden);
}

/**
 * Indents and colours JSON token by token. Parsing it would respell numbers, merge duplicate keys
 * and fail on a text that was cut.
 * @param {string} text
 */
function pretty(text) {
  if (!/^\s*[[{]/.test(text)) return element("pre", "", text);
  const block = element("pre", "");
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, 20)))}`;
  for (const [token, colon] of text.matchAll(/"(?:[^"\\]|\\.)*"?(\s*:)?|\{\}|\[\]|[[\]{},]|[^\s"[\]{},]+/g)) {
    if (token === "{" || token === "[") {
      depth += 1;
      block.append(token + newline());
    } else if (token === "}" || token === "]") {
      depth -= 1;
      block.append(newline() + token);
    } else if (token === ",") {
      block.append(token + newline());
    } else if (colon) {
      block.append(element("span", "key", `${token} `));
    } else {
      block.append(element("span", token.startsWith('"') ? "string" : "literal", token));
    }
  }
  return block;
}

/**
 * The few words of a frame that say most about it.
 * @param {Frame} frame
 * @returns {string}
 */
function gist([, , , , , text]) {
  let message;
  try {
    message = JSON.parse(text);
  } catch {
    return /"(?:text|title)":"((?:[^"\\]|\\.)*)/.exec(text)?.[1] ?? text;
  }
  if (message?.error) return `${message.error.code} ${message.error.message}`;
  const body = message?.params?.update ?? message?.params ?? message?.result ?? {};
  const candidates = [
    body.content?.text, body.prompt?.[0]?.text, body.stopReason, body.outcome?.optionId, body.outcome?.outcome,
    body.toolCall?.title, body.title, body.status, body.path, body.command, body.action, body.message,
    body.clientInfo?.name, body.agentInfo?.name, body.cwd, body.modeId, body.configId, body.output, body.content,
    body.terminalId, message?.result?.sessionId,
  ];
  return candidates.find((candidate) => typeof candidate === "string") ?? "";
}

class Timeline {
  /** @param {Connection[]} connections */
  constructor(connections) {
    this.connections = connections;
    this.picker = byId("connection", HTMLSelectElement);
    this.find = byId("find", HTMLInputElement);
    this.list = byId("rows", HTMLElement);
    /** @type {Row[]} */
    this.rows = [];
    /** The first frames of the runs that the reader has unfolded. @type {Set<number>} */
    this.unfolded = new Set();

    for (const { name, frames, marks } of connections) {
      const cited = Object.keys(marks).length > 0 ? "● " : "";
      this.picker.append(element("option", "", `${cited}${name} · ${number(frames.length)} frames`));
    }
    this.picker.addEventListener("change", () => this.open(this.picker.selectedIndex));
    this.find.addEventListener("input", () => this.open(this.picker.selectedIndex));
    this.open(Math.max(0, connections.findIndex(({ marks }) => Object.keys(marks).length > 0)));
  }

  get connection() {
    return this.connections[this.picker.selectedIndex];
  }

  /** @param {number} index */
  open(index) {
    this.picker.selectedIndex = index;
    this.unfolded.clear();
    this.fold();
    this.draw(0);
    this.list.scrollTop = 0;
  }

  /** Groups the frames into rows. A frame that a finding cites always has a row to itself. */
  fold() {
    const { frames, marks } = this.connection;
    const wanted = this.find.value.toLowerCase();
    /** @param {Frame} frame */
    const foldable = ([line, , label]) => label.endsWith("_chunk") && !marks[line] && !wanted;
    this.rows = [];
    for (let first = 0, count = 1; first < frames.length; first += count, count = 1) {
      const [, side, label, , , text] = frames[first];
      if (wanted && !`${label} ${text}`.toLowerCase().includes(wanted)) continue;
      /** @param {Frame | undefined} next */
      const continues = (next) => next && foldable(next) && next[1] === side && next[2] === label;
      while (foldable(frames[first]) && continues(frames[first + count])) count += 1;
      if (count < 3 || this.unfolded.has(first)) {
        for (let index = first; index < first + count; index += 1) this.rows.push({ first: index, count: 1 });
      } else {
        this.rows.push({ first, count });
      }
    }
  }

  /**
   * Draws the window of rows around one row, and returns that row's element.
   * @param {number} focus
   */
  draw(focus) {
    const start = Math.max(0, Math.min(focus - WINDOW / 2, this.rows.length - WINDOW));
    const drawn = this.rows.slice(start, start + WINDOW).map((row) => this.row(row));
    const end = start + drawn.length;
    const { omitted } = this.connection;
    this.list.replaceChildren(...drawn);
    if (start > 0) this.list.prepend(this.pager(`↑ ${number(start)} earlier`, start, "first", 0));
    if (end < this.rows.length) {
      this.list.append(this.pager(`↓ ${number(this.rows.length - end)} later`, end, "last", this.rows.length - 1));
    } else if (omitted > 0) {
      this.list.append(element("p", "empty", `${number(omitted)} more frames were judged but are not shown.`));
    }
    if (drawn.length === 0) this.list.append(element("p", "empty", "No frame matches."));
    return drawn.at(focus - start);
  }

  /**
   * @param {string} nearLabel
   * @param {number} near
   * @param {string} farLabel
   * @param {number} far
   */
  pager(nearLabel, near, farLabel, far) {
    const buttons = [element("button", "", nearLabel), element("button", "", farLabel)];
    buttons[0].addEventListener("click", () => this.show(near));
    buttons[1].addEventListener("click", () => this.show(far));
    return element("div", "pager", ...buttons);
  }

  /** @param {number} row */
  show(row) {
    const node = this.draw(row);
    if (node) this.list.scrollTop = node.offsetTop - this.list.clientHeight / 4;
    return node;
  }

  /** @param {Row} row */
  row({ first, count }) {
    const { frames, marks } = this.connection;
    const [line, fromAgent, label, ms, cut, text] = frames[first];
    const cited = marks[line] ?? [];
    const faults = cited.filter((mark) => mark.offends);
    const [, kind = "call", name = label] = /^(result|error) (.*)/.exec(label) ?? [];
    const words = frames.slice(first, first + Math.min(count, 100)).map(gist).join("");

    const title = element("span", "label", name.replace(/^session\/update /, ""));
    if (kind !== "call") title.prepend(element("span", "kind", `${kind} `));
    if (count > 1) title.append(element("span", "count", `× ${number(count)}`));
    const card = element("span", `card ${kind}`, title, element("span", "gist", words.slice(0, 400)));
    card.append(...faults.map((mark) => element("span", `flag ${mark.outcome}`, mark.rule)));
    const time = ms === null ? "" : `${(ms / 1000).toFixed(ms < 100_000 ? 2 : 0)} s`;
    const summary = element("summary", "", card, element("span", "spine", element("b", "", String(line)), time));

    const severity = faults.length === 0 ? "" : faults.some((mark) => mark.outcome === "fail") ? "fail" : "warn";
    const node = element("details", `row ${fromAgent ? "agent" : "client"} ${severity} ${count > 1 ? "run" : ""}`, summary);
    node.addEventListener("toggle", () => {
      if (count > 1) return this.unfold(first, node);
      if (node.children.length > 1) return;
      const body = element("div", "body", ...cited.map(citation), pretty(text));
      if (cut > 0) body.append(element("p", "empty", `… and ${number(cut)} more bytes`));
      node.append(body);
    });
    return node;
  }

  /**
   * @param {number} first
   * @param {HTMLElement} node
   */
  unfold(first, node) {
    const offset = node.offsetTop - this.list.scrollTop;
    this.unfolded.add(first);
    this.fold();
    const head = this.draw(this.rows.findIndex((row) => row.first === first));
    if (!head) return;
    const refold = element("button", "", "fold this run");
    refold.addEventListener("click", () => {
      this.unfolded.delete(first);
      this.fold();
      this.show(this.rows.findIndex((row) => row.first === first));
    });
    head.before(element("div", "pager", refold));
    this.list.scrollTop = head.offsetTop - offset;
  }

  /** Goes to the frame that the address names, if it names one. */
  follow() {
    const [, index, line] = /^#frame-(\d+)-(\d+)$/.exec(location.hash)?.map(Number) ?? [];
    if (!this.connections[index]) return;
    this.find.value = "";
    this.open(index);
    const row = this.rows.findLastIndex(({ first }) => this.connection.frames[first][0] <= line);
    const node = this.show(Math.max(0, row));
    node?.classList.add("target");
    if (node && this.rows[row]?.count === 1) node.open = true;
    node?.querySelector("summary")?.focus({ preventScroll: true });
    byId("timeline", HTMLElement).scrollIntoView({ block: "nearest" });
  }
}

/** @param {Mark} mark */
function citation({ rule, outcome, message }) {
  const link = element("a", "", rule);
  link.href = `#${rule}`;
  return element("p", `citation ${outcome}`, link, ` ${message}`);
}

byId("filter", HTMLInputElement).addEventListener("input", filterRules);
for (const chip of all(".chip")) {
  chip.addEventListener("click", () => {
    chip.setAttribute("aria-pressed", String(chip.getAttribute("aria-pressed") !== "true"));
    filterRules();
  });
}

const data = document.getElementById("frames")?.textContent;
if (data) {
  const timeline = new Timeline(JSON.parse(data));
  timeline.follow();
  window.addEventListener("hashchange", () => timeline.follow());
  // A second click on the same link changes no address.
  for (const link of all("a.excerpt[href]")) {
    link.addEventListener("click", () => link.getAttribute("href") === location.hash && timeline.follow());
  }
}
