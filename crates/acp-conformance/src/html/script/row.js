// @ts-check
// One row of the timeline: a frame that opens to show its text, or a run of chunks.

import { gist, parse } from "./frames.js";
import { copies, element, link, marked, number, pretty } from "./text.js";

/** @import { Connection, Frame, Mark, Offence } from "./frames.js" */
/** @import { Hit } from "./search.js" */
/** @import { Highlight } from "./text.js" */

/** @typedef {{ first: number, count: number }} Row One frame, or a run of chunks, by index. */

/** Of a longer frame, this many characters are shown, around the place of interest. */
const SHOWN_CHARS = 50_000;
const GIST_CHARS = 400;
const MOST_HIGHLIGHTS = 300;

/**
 * @param {number} connection
 * @param {number | string} line
 */
export const frameAddress = (connection, line) => `#frame-${connection}-${line}`;

/**
 * @param {string} text
 * @param {RegExp | undefined} wanted
 * @returns {Highlight[]}
 */
function found(text, wanted) {
  const highlights = [];
  for (const { 0: match, index } of wanted ? text.matchAll(wanted) : []) {
    if (highlights.push({ start: index, end: index + match.length, kind: "hit" }) === MOST_HIGHLIGHTS) break;
  }
  return highlights;
}

/** @param {Mark[]} marks */
export function severity(marks) {
  const faults = marks.filter((mark) => mark.offends);
  return faults.length === 0 ? "" : faults.some((mark) => mark.outcome === "fail") ? "fail" : "warn";
}

/**
 * @param {Connection} connection
 * @param {Row} row
 * @param {RegExp | undefined} wanted
 */
export function closedRow({ frames, marks }, { first, count }, wanted) {
  const [line, fromAgent, label, ms] = frames[first];
  const cited = marks[line] ?? [];
  const [, kind = "call", name = label] = /^(result|error) (.*)/.exec(label) ?? [];
  const words = frames.slice(first, first + Math.min(count, 100)).map(gist).join("").slice(0, GIST_CHARS);
  const method = name.replace(/^session\/update /, "");

  const title = element("span", "label", ...marked(method, found(method, wanted)));
  if (kind !== "call") title.prepend(element("span", "kind", `${kind} `));
  if (count > 1) title.append(element("span", "count", `× ${number(count)}`));
  const card = element("span", `card ${kind}`, title, element("span", "gist", ...marked(words, found(words, wanted))));
  const faults = new Map(cited.filter((mark) => mark.offends).map((mark) => [mark.rule, mark.outcome]));
  for (const [rule, outcome] of faults) card.append(element("span", `flag ${outcome}`, rule));
  const time = ms === null ? "" : `${(ms / 1000).toFixed(ms < 100_000 ? 2 : 0)} s`;
  const summary = element("summary", "", card, element("span", "spine", element("b", "", String(line)), time));
  return element("details", `row ${fromAgent ? "agent" : "client"} ${severity(cited)} ${count > 1 ? "run" : ""}`, summary);
}

/**
 * What an open row shows.
 * @param {number} connection
 * @param {Frame} frame
 * @param {Mark[]} marks
 * @param {RegExp | undefined} wanted
 * @param {Hit | undefined} hit The current match, if it is in this frame.
 */
export function rowBody(connection, frame, marks, wanted, hit) {
  const [line, , label, , cut, text, partner] = frame;
  const address = frameAddress(connection, line);
  const actions = element(
    "div",
    "actions",
    copies(element("button", "copy", cut > 0 ? "Copy what is kept" : "Copy frame"), () => text),
    copies(element("button", "copy", "Copy link"), () => new URL(address, location.href).href),
  );
  if (partner !== null) {
    const words = partner > line ? `Response: line ${partner} ↓` : `Request: line ${partner} ↑`;
    actions.prepend(link(frameAddress(connection, partner), "partner", words));
  }
  const body = element("div", "body", actions, ...marks.map((mark) => citation(mark, text)));
  if (hit?.joined) {
    const source = label.endsWith("terminal_output_chunk") ? "In the terminal's output: " : "Across chunks: ";
    body.append(element("p", "joined", source, excerpt(hit.joined, "hit current")));
  }
  body.append(...frameText(frame, marks, wanted, hit?.start));
  if (cut > 0) body.append(element("p", "empty", `… and ${number(cut)} more bytes, which the page does not hold`));
  return body;
}

/**
 * @param {Frame} frame
 * @param {Mark[]} marks
 * @param {RegExp | undefined} wanted
 * @param {number | undefined} current Where the current match starts.
 */
function frameText(frame, marks, wanted, current) {
  const [, , , , cut, whole] = frame;
  const offences = marks.flatMap((mark) => mark.offence ?? []).filter(({ start }) => start < whole.length);
  const centre = current ?? offences[0]?.start ?? 0;
  const from = Math.max(0, Math.min(centre - SHOWN_CHARS / 2, whole.length - SHOWN_CHARS));
  const text = whole.slice(from, from + SHOWN_CHARS);
  const highlights = [
    ...offences.map(({ start, end }) => ({ start: start - from, end: end - from, kind: "offence" })),
    ...found(text, wanted),
  ];
  const match = current === undefined ? undefined : found(text.slice(current - from), wanted)[0];
  if (match) highlights.push({ start: centre - from, end: centre - from + match.end, kind: "hit current" });

  if (text === whole) {
    const isJson = cut > 0 ? text.startsWith('{"') : parse(frame) !== undefined;
    return [isJson ? pretty(text, highlights) : element("pre", "", ...marked(text, highlights))];
  }
  const part = `Characters ${number(from + 1)} to ${number(from + text.length)} of ${number(whole.length)}. A copy has all.`;
  return [element("p", "empty", part), element("pre", "", ...marked(text, highlights))];
}

/**
 * @param {Offence["excerpt"]} parts
 * @param {string} kind
 */
const excerpt = ([before, middle, after], kind) => element("code", "", before, element("mark", kind, middle), after);

/**
 * @param {Mark} mark
 * @param {string} text As much of the frame as the page holds.
 */
function citation({ rule, outcome, message, offence }, text) {
  const node = element("p", `citation ${outcome}`, link(`#${rule}`, "", rule), ` ${message}`);
  if (offence && offence.start >= text.length) node.append(excerpt(offence.excerpt, "offence"));
  return node;
}
