// @ts-check
// What the page knows of the protocol's messages, in versions 1 and 2. `timeline.rs` writes the data.

/** @typedef {[line: number, fromAgent: number, label: string, ms: number | null, cut: number, text: string, partner: number | null]} Frame */
/** @typedef {{ start: number, end: number, excerpt: [before: string, offence: string, after: string] }} Offence */
/** @typedef {{ rule: string, outcome: string, message: string, offends: boolean, offence: Offence | null }} Mark */
/** @typedef {{ name: string, omitted: number, frames: Frame[], marks: Record<number, Mark[] | undefined> }} Connection */

/**
 * Undefined for a line that is not JSON, or was cut.
 * @param {Frame} frame
 * @returns {any}
 */
export function parse([, , , , , text]) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * For a chunk, a key that it shares with the other chunks of its message or terminal.
 * @param {Frame} frame
 */
export function streamOf([, fromAgent, label, , , text]) {
  if (!label.endsWith("_chunk")) return undefined;
  return `${fromAgent} ${label} ${text.match(/"(?:session|message|toolCall|terminal)Id": ?"[^"]*"/g)?.join("")}`;
}

/** @param {string} base64 */
function decoded(base64) {
  try {
    return new TextDecoder().decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
  } catch {
    return base64;
  }
}

/**
 * The text of a content block, of a tool call's item, or of a list of either.
 * @param {any} content
 * @returns {string | undefined}
 */
function textOf(content) {
  const texts = [content].flat().map((block) => block?.text ?? block?.content?.text);
  return texts.filter((text) => typeof text === "string").join(" ") || undefined;
}

/**
 * The words that say most about a frame. For a chunk, that is all of its text.
 * @param {Frame} frame
 * @returns {string}
 */
export function gist(frame) {
  const [, , label, , cut, text] = frame;
  const message = parse(frame);
  if (message === undefined && cut > 0) return /"(?:text|title)": ?"([^"\\]*(?:\\.[^"\\]*)*)/.exec(text)?.[1] ?? text;
  if (typeof message !== "object" || message === null || Array.isArray(message)) return text;
  if (typeof message.error?.message === "string") return `${JSON.stringify(message.error.code)} ${message.error.message}`;
  const body = message.params?.update ?? message.params ?? message.result ?? {};
  if (label.endsWith("terminal_output_chunk") && typeof body.data === "string") return decoded(body.data);
  if (label.endsWith("_chunk")) return textOf(body.content) ?? "";
  const state = [body.state, body.stopReason, body.error?.message].filter((part) => typeof part === "string");
  const candidates = [
    state.join(" · ") || undefined, textOf(body.prompt), body.outcome?.optionId, body.outcome?.outcome,
    body.toolCall?.title, body.title, textOf(body.content), body.status, body.path, body.command, body.action,
    body.message, (body.info ?? body.clientInfo ?? body.agentInfo)?.name, body.cwd, body.modeId, body.configId,
    body.methodId, body.output, body.content, body.terminalId, message.result?.sessionId, message.result?.messageId,
  ];
  return candidates.find((candidate) => typeof candidate === "string") ?? "";
}

/**
 * The index of the last of `count` items whose `place` is not past `wanted`, or 0. Places ascend.
 * @param {number} count
 * @param {(index: number) => number} place
 * @param {number} wanted
 */
export function locate(count, place, wanted) {
  let low = 0;
  for (let high = count; high - low > 1; ) {
    const middle = (low + high) >> 1;
    if (place(middle) <= wanted) low = middle;
    else high = middle;
  }
  return low;
}
