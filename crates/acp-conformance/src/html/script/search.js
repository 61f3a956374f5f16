// @ts-check
// Finds words in the frames of every connection, and in the text that chunks add up to.

import { gist, locate, streamOf } from "./frames.js";

/** @import { Connection, Offence } from "./frames.js" */

/**
 * A match in a frame's own text has its `start` there. One that shows only once chunks are decoded
 * and put together begins in `frame`, and has that text as `joined`.
 * @typedef {{ connection: number, frame: number, start?: number, joined?: Offence["excerpt"] }} Hit
 */
/** @typedef {{ text: string, starts: number[], frames: number[] }} Stream */

/** The search stops here. */
export const MOST_HITS = 200_000;

const CONTEXT = 60;

/** @type {WeakMap<Connection, Stream[]>} */
const knownStreams = new WeakMap();

/**
 * The messages that the chunks of a connection add up to, wherever other frames lie between them.
 * @param {Connection} connection
 */
function streams(connection) {
  const known = knownStreams.get(connection);
  if (known) return known;
  /** @type {Stream[]} */
  const found = [];
  /** @type {Map<string, Stream>} */
  const open = new Map();
  connection.frames.forEach((frame, index) => {
    if (frame[2] === "session/prompt") open.clear();
    const key = streamOf(frame);
    if (key === undefined) return;
    const stream = open.get(key) ?? { text: "", starts: [], frames: [] };
    if (!open.has(key)) found.push(stream);
    open.set(key, stream);
    stream.starts.push(stream.text.length);
    stream.frames.push(index);
    stream.text += gist(frame);
  });
  knownStreams.set(connection, found);
  return found;
}

/** @param {string} text */
const units = (text) => text.split("").map((unit) => unit.charCodeAt(0).toString(16).padStart(4, "0"));

/**
 * Matches `words` in any letter case, also where JSON has escaped a character.
 * @param {string} words
 */
export function pattern(words) {
  const characters = Array.from(words, (character) => {
    if (/[a-z0-9]/i.test(character)) return character;
    if (character === " ") return String.raw`(?:\s|\\[nt])`;
    const plain = units(character).map((unit) => `\\u${unit}`).join("");
    const cases = new Set([character, character.toLowerCase(), character.toUpperCase()]);
    const escapes = [...cases].map((form) => units(form).map((unit) => `\\\\u${unit}`).join(""));
    return `(?:${'"/'.includes(character) ? "\\\\?" : character === "\\" ? "\\\\\\\\|" : ""}${plain}|${escapes.join("|")})`;
  });
  return new RegExp(characters.join(""), "gi");
}

/**
 * Every match, in the order of the connections and their frames.
 * @param {Connection[]} connections
 * @param {RegExp} wanted
 */
export function search(connections, wanted) {
  /** @type {Hit[]} */
  const hits = [];
  for (const hit of matches(connections, wanted)) {
    if (hits.push(hit) === MOST_HITS) break;
  }
  return hits.toSorted((a, b) => a.connection - b.connection || a.frame - b.frame);
}

/**
 * @param {Connection[]} connections
 * @param {RegExp} wanted
 * @returns {Generator<Hit>}
 */
function* matches(connections, wanted) {
  for (const [connection, { frames }] of connections.entries()) {
    for (const [frame, [, , label, , , text]] of frames.entries()) {
      if (text.search(wanted) >= 0) {
        for (const { index } of text.matchAll(wanted)) yield { connection, frame, start: index };
      } else if (label.search(wanted) >= 0) {
        yield { connection, frame };
      }
    }
    for (const { text, starts, frames: members } of streams(connections[connection])) {
      const isEncoded = frames[members[0]][2].endsWith("terminal_output_chunk");
      for (const { 0: found, index } of text.matchAll(wanted)) {
        const end = index + found.length;
        const first = locate(starts.length, (chunk) => starts[chunk], index);
        // A match within one chunk has been counted above.
        if (!isEncoded && end <= (starts[first + 1] ?? text.length)) continue;
        const before = text.slice(Math.max(0, index - CONTEXT), index);
        yield { connection, frame: members[first], joined: [before, found, text.slice(end, end + CONTEXT)] };
      }
    }
  }
}
