// @ts-check
// The timeline: which connection and frame it shows, and the window of rows around that frame.
//
// The address decides what is shown, and whatever else changes that writes the address:
// `#frame-CONNECTION-LINE` or `#connection-CONNECTION`. A rule's address shows its first offending
// frame, and any other the first of the report.

import { locate, streamOf } from "./frames.js";
import { closedRow, frameAddress, rowBody, severity } from "./row.js";
import { MOST_HITS, pattern, search } from "./search.js";
import { all, byId, element, link, number, shortened } from "./text.js";

/** @import { Connection } from "./frames.js" */
/** @import { Row } from "./row.js" */
/** @import { Hit } from "./search.js" */

/** How many rows are drawn at a time. */
const WINDOW = 200;
/** How long the reader may pause in typing before the search runs, in milliseconds. */
const TYPING = 150;

/** @param {Connection} connection */
const offenders = ({ marks }) => Object.entries(marks).filter(([, cited = []]) => severity(cited));

export class Timeline {
  picker = byId("connection", HTMLSelectElement);
  find = byId("find", HTMLInputElement);
  list = byId("rows", HTMLElement);
  /** The index of the connection that is shown. */
  shown = -1;
  /** The index of the frame that the address names, or -1. */
  target = -1;
  /** @type {Row[]} */
  rows = [];
  /** The stream of each frame of the connection. @type {(string | undefined)[]} */
  streams = [];
  /** The runs that the reader has unfolded, each by its first frame. @type {Map<number, number>} */
  unfolded = new Map();
  words = "";
  /** @type {RegExp | undefined} */
  wanted;
  /** @type {Hit[]} */
  hits = [];
  hit = -1;

  /** @param {Connection[]} connections */
  constructor(connections) {
    this.connections = connections;
    shortened(connections.map(({ name }) => name)).forEach((name, index) => {
      const faults = offenders(connections[index]).length;
      const counts = `${faults > 0 ? `${faults} flagged of ` : ""}${number(connections[index].frames.length)} frames`;
      this.picker.append(element("option", "", `${faults > 0 ? "● " : ""}${name} · ${counts}`));
    });
    this.picker.addEventListener("change", () => {
      history.pushState(null, "", `#connection-${this.picker.selectedIndex}`);
      this.go(this.picker.selectedIndex);
    });

    let typing = 0;
    this.find.addEventListener("input", () => {
      clearTimeout(typing);
      typing = window.setTimeout(() => this.find.value !== this.words && this.step(0), TYPING);
    });
    this.find.addEventListener("keydown", (event) => event.key === "Enter" && this.step(event.shiftKey ? -1 : 1));
    byId("previous", HTMLElement).addEventListener("click", () => this.step(-1));
    byId("next", HTMLElement).addEventListener("click", () => this.step(1));
  }

  get connection() {
    return this.connections[this.shown];
  }

  /** Shows what the address names. */
  follow() {
    const named = /^#(?:frame|connection)-(\d+)(?:-(\d+))?$/;
    const rule = document.getElementById(location.hash.slice(1));
    const offender = rule?.querySelector("a.excerpt[href]") ?? document.querySelector("a.excerpt[href]");
    const own = named.exec(location.hash);
    const isOwn = own !== null && Number(own[1]) < this.connections.length;
    const [, connection = "0", line] = (isOwn ? own : named.exec(offender?.getAttribute("href") ?? "")) ?? [];
    const { frames } = this.connections[Number(connection)];
    const frame = line ? locate(frames.length, (index) => frames[index][0], Number(line)) : -1;
    const node = this.go(Number(connection), frame);
    if (!isOwn) return;
    if (line) node?.querySelector("summary")?.focus({ preventScroll: true });
    byId("timeline", HTMLElement).scrollIntoView({ block: "nearest" });
  }

  /**
   * Shows a connection from its start, or with one frame open.
   * @param {number} connection
   */
  go(connection, frame = -1) {
    if (connection !== this.shown) this.enter(connection);
    this.target = frame;
    this.fold();
    const node = this.show(Math.max(0, frame));
    const mark = node?.querySelector(".body mark.current") ?? node?.querySelector(".body mark.offence");
    const depth = mark ? mark.getBoundingClientRect().top - this.list.getBoundingClientRect().top : 0;
    if (depth > this.list.clientHeight * 0.85) this.list.scrollTop += depth - this.list.clientHeight / 2;
    return node;
  }

  /** @param {number} index */
  enter(index) {
    this.shown = index;
    this.picker.selectedIndex = index;
    this.unfolded.clear();
    this.streams = this.connection.frames.map(streamOf);
    const name = byId("name", HTMLElement);
    name.replaceChildren(element("code", "", this.connection.name));
    name.hidden = this.picker.selectedOptions[0].text.includes(this.connection.name);
    const flags = offenders(this.connection)
      .toSorted(([, a = []], [, b = []]) => severity(a).localeCompare(severity(b)))
      .map(([line, cited = []]) => {
        const rule = cited.find((mark) => mark.offends && mark.outcome === severity(cited))?.rule;
        return link(frameAddress(index, line), `flag ${severity(cited)}`, `${line}: ${rule}`);
      });
    byId("flagged", HTMLElement).replaceChildren(...flags);
  }

  /**
   * Searches if the words are new, and otherwise goes to the next match or the one before.
   * @param {number} direction
   */
  step(direction) {
    if (this.find.value === this.words) {
      this.hit = (this.hit + direction + this.hits.length) % this.hits.length;
    } else {
      this.words = this.find.value;
      this.wanted = this.words ? pattern(this.words) : undefined;
      this.hits = this.wanted ? search(this.connections, this.wanted) : [];
      this.hit = Math.max(0, this.hits.findIndex(({ connection }) => connection >= this.shown));
    }
    const hit = this.hits.at(this.hit);
    const total = `${number(this.hits.length)}${this.hits.length === MOST_HITS ? "+" : ""}`;
    byId("hits", HTMLElement).textContent = hit ? `${number(this.hit + 1)} of ${total}` : this.words && "No match";
    for (const button of all("#previous, #next")) button.hidden = !hit;
    if (!hit) return void this.go(this.shown, this.target);
    const address = frameAddress(hit.connection, this.connections[hit.connection].frames[hit.frame][0]);
    history[hit.connection === this.shown ? "replaceState" : "pushState"](null, "", address);
    this.go(hit.connection, hit.frame);
  }

  /** Groups the frames into rows. The target, and a frame that a finding cites, have rows to themselves. */
  fold() {
    const { frames, marks } = this.connection;
    const streams = this.streams.slice();
    for (const [first, count] of this.unfolded) streams.fill(undefined, first, first + count);
    /** @param {number} index */
    const stream = (index) => (index === this.target || marks[frames[index][0]] ? undefined : streams[index]);
    this.rows = [];
    for (let first = 0, count = 1; first < frames.length; first += count, count = 1) {
      const key = stream(first);
      const end = key === undefined ? first : frames.length;
      while (first + count < end && stream(first + count) === key) count += 1;
      if (count < 3) count = 1;
      this.rows.push({ first, count });
    }
  }

  /**
   * Draws the window of rows around a frame, and returns that frame's row. If the keyboard was in
   * the old window, it goes on from there.
   * @param {number} frame
   */
  show(frame, offset = this.list.clientHeight / 4) {
    const focus = locate(this.rows.length, (row) => this.rows[row].first, frame);
    const start = Math.max(0, Math.min(focus - WINDOW / 2, this.rows.length - WINDOW));
    const rows = this.rows.slice(start, start + WINDOW);
    const drawn = rows.map((row) => this.row(row));
    const end = start + drawn.length;
    const { omitted } = this.connection;
    const hadFocus = this.list.contains(document.activeElement);
    this.list.replaceChildren(...drawn);
    rows.forEach(({ first }, index) => this.unfolded.has(first) && drawn[index].before(this.refold(first)));
    if (start > 0) this.list.prepend(this.pager(`↑ ${number(start)} earlier`, start - 1, "first", 0));
    if (end < this.rows.length) {
      this.list.append(this.pager(`↓ ${number(this.rows.length - end)} later`, end, "last", this.rows.length - 1));
    } else if (omitted > 0) {
      this.list.append(element("p", "empty", `${number(omitted)} more frames were judged but are not shown.`));
    }
    const node = drawn.at(focus - start);
    if (node) this.list.scrollTop = node.offsetTop - offset;
    if (hadFocus) node?.querySelector("summary")?.focus({ preventScroll: true });
    return node;
  }

  /**
   * @param {string} nearLabel
   * @param {number} near
   * @param {string} farLabel
   * @param {number} far
   */
  pager(nearLabel, near, farLabel, far) {
    const buttons = [element("button", "", nearLabel), element("button", "", farLabel)];
    buttons[0].addEventListener("click", () => this.show(this.rows[near].first));
    buttons[1].addEventListener("click", () => this.show(this.rows[far].first));
    return element("div", "pager", ...buttons);
  }

  /** @param {number} first */
  refold(first) {
    const button = element("button", "", "fold this run");
    button.addEventListener("click", () => {
      this.unfolded.delete(first);
      this.fold();
      this.show(first);
    });
    return element("div", "pager", button);
  }

  /** @param {Row} row */
  row(row) {
    const node = closedRow(this.connection, row, this.wanted);
    const frame = this.connection.frames[row.first];
    const fill = () => {
      const hit = this.hits.at(this.hit);
      const here = hit?.connection === this.shown && hit.frame === row.first ? hit : undefined;
      node.append(rowBody(this.shown, frame, this.connection.marks[frame[0]] ?? [], this.wanted, here));
    };
    if (row.first === this.target) {
      node.classList.add("target");
      node.open = true;
      fill();
    }
    node.firstElementChild?.addEventListener("click", (event) => {
      if (row.count > 1) {
        event.preventDefault();
        this.unfolded.set(row.first, row.count);
        this.fold();
        this.show(row.first, node.offsetTop - this.list.scrollTop);
      } else if (!node.open) {
        if (node.children.length === 1) fill();
        this.list.querySelector(".target")?.classList.remove("target");
        node.classList.add("target");
        this.target = row.first;
        history.replaceState(null, "", frameAddress(this.shown, frame[0]));
      }
    });
    return node;
  }
}
