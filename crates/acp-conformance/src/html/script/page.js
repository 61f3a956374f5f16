// @ts-check
// Filters the rules, and starts the timeline.

import { all, byId, copies } from "./text.js";
import { Timeline } from "./timeline.js";

const filter = byId("filter", HTMLInputElement);

function filterRules() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const outcomes = all('.chip[aria-pressed="true"]').map((chip) => chip.dataset.outcome);
  const filters = words.length + outcomes.length > 0;
  for (const rule of all(".rule")) {
    const text = `${rule.dataset.topic} ${rule.textContent}`.toLowerCase();
    const wanted = outcomes.length === 0 || outcomes.includes(rule.dataset.outcome);
    rule.hidden = !wanted || !words.every((word) => text.includes(word));
  }
  for (const pointer of all(".pointer")) pointer.hidden = filters;
  for (const group of all(".group")) {
    group.hidden = filters && all(".rule", group).every((rule) => rule.hidden);
    if (group instanceof HTMLDetailsElement) group.open = filters;
  }
  byId("no-match", HTMLElement).hidden = all(".rule").some((rule) => !rule.hidden);
}

/** Brings out the rule that the address names, from behind a filter or a closed topic. */
function revealRule() {
  const rule = document.getElementById(location.hash.slice(1));
  if (!rule?.matches(".rule")) return;
  if (rule.hidden) {
    filter.value = "";
    for (const chip of all(".chip")) chip.ariaPressed = "false";
    filterRules();
  }
  rule.closest("details")?.setAttribute("open", "");
  rule.scrollIntoView({ block: "nearest" });
}

filter.addEventListener("input", filterRules);
for (const chip of all(".chip")) {
  chip.addEventListener("click", () => {
    chip.ariaPressed = String(chip.ariaPressed !== "true");
    filterRules();
  });
}
for (const button of all("button.copy")) {
  const { address } = button.dataset;
  copies(button, () => (address ? new URL(address, location.href).href : (button.previousElementSibling?.textContent ?? "")));
}

const data = document.getElementById("frames")?.textContent;
const timeline = data ? new Timeline(JSON.parse(data)) : undefined;

function follow() {
  timeline?.follow();
  revealRule();
}

follow();
window.addEventListener("hashchange", follow);
document.addEventListener("click", (event) => {
  const address = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
  if (address === "#timeline") {
    // The address goes on naming the connection.
    event.preventDefault();
    byId("timeline", HTMLElement).scrollIntoView();
    byId("connection", HTMLElement).focus({ preventScroll: true });
  } else if (address === location.hash) {
    // A second click on the same link changes no address.
    follow();
  }
});
