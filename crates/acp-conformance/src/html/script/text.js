// @ts-check
// Puts text on the page. A peer's text enters it only through `element`, as text nodes.

/** @typedef {{ start: number, end: number, kind: string }} Highlight */

/** Control characters, and those that hide or reorder text. */
const INVISIBLE = /(?![\n\t\u200d])[\p{Cc}\p{Cf}]/gu;

/** @param {string} character */
const spell = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.map((child) => (typeof child === "string" ? child.replace(INVISIBLE, spell) : child)));
  return node;
}

/**
 * @param {string} address
 * @param {string} className
 * @param {string} text
 */
export function link(address, className, text) {
  const node = element("a", className, text);
  node.href = address;
  return node;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const node = document.getElementById(id);
  if (!(node instanceof type)) throw new Error(`the page has no #${id}`);
  return node;
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
export function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((node) => node instanceof HTMLElement);
}

/**
 * Makes `button` copy what `text` gives, and say so for a moment.
 * @param {HTMLElement} button
 * @param {() => string} text
 */
export function copies(button, text) {
  const label = button.textContent;
  button.ariaLive = "polite";
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text());
      button.textContent = "Copied";
    } catch {
      button.textContent = "The browser forbids copying";
    }
    setTimeout(() => (button.textContent = label), 2000);
  });
  return button;
}

/**
 * The part of `text` from `start` to `end`, with the highlights in it marked.
 * @param {string} text
 * @param {Highlight[]} highlights
 */
export function marked(text, highlights, start = 0, end = text.length) {
  const inside = highlights.filter((highlight) => highlight.start < end && highlight.end > start);
  const edges = inside.flatMap((highlight) => [highlight.start, highlight.end]).filter((at) => at > start && at < end);
  const cuts = [...new Set([start, ...edges, end])].toSorted((a, b) => a - b);
  return cuts.slice(1).map((to, index) => {
    const from = cuts[index];
    const kinds = inside.filter((highlight) => highlight.start < to && highlight.end > from).map(({ kind }) => kind);
    return kinds.length > 0 ? element("mark", kinds.join(" "), text.slice(from, to)) : text.slice(from, to);
  });
}

/**
 * Indents and colours JSON token by token. Parsing it would respell numbers, merge duplicate keys
 * and fail on a text that was cut.
 * @param {string} text
 * @param {Highlight[]} highlights
 */
export function pretty(text, highlights) {
  const block = element("pre", "");
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, 20)))}`;
  const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"?(\s*:)?|\{\}|\[\]|[[\]{},]|[^\s"[\]{},]+/g;
  for (const { 0: token, 1: colon, index } of text.matchAll(tokens)) {
    const opens = token === "{" || token === "[";
    const closes = token === "}" || token === "]";
    const kind = colon ? "key" : token.startsWith('"') ? "string" : /^\w|^-/.test(token) ? "literal" : "";
    depth += Number(opens) - Number(closes);
    if (closes) block.append(newline());
    block.append(element("span", kind, ...marked(text, highlights, index, index + token.length)));
    if (opens || token === ",") block.append(newline());
    if (colon) block.append(" ");
  }
  return block;
}

/**
 * Short forms of names that still differ: of a long name, only its last word and those at which it
 * parts from another name are kept.
 * @param {string[]} names
 */
export function shortened(names) {
  const split = names.map((name) => name.match(/[\p{L}\p{N}]{1,16}[^\p{L}\p{N}]?|./gsu) ?? []);
  /** The words that follow each beginning. @type {Map<string, Set<string>>} */
  const next = new Map();
  for (const words of split) {
    words.forEach((word, index) => {
      const before = words.slice(0, index).join("");
      next.set(before, (next.get(before) ?? new Set()).add(word));
    });
  }
  return split.map((words, which) => {
    if (names[which].length <= 32) return names[which];
    /** @param {number} index */
    const matters = (index) => index === words.length - 1 || next.get(words.slice(0, index).join(""))?.size !== 1;
    return words.map((word, index) => (matters(index) ? word : "…")).join("").replace(/…+/g, "…");
  });
}
