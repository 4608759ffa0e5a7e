// The words around the picture: the header, the legend, and the figures of a box.

import { ROOT } from "./flame.js";
import { NOBODY, cssColour } from "./message.js";
import { amount, byId, changeColour, changeText, element, setText, share, swatch } from "./text.js";
/** @import { Block } from "./graph.js" */
/** @import { View } from "./view.js" */

/** @typedef {"live" | "ended" | "saved" | "disconnected"} Link */

/** @param {View} view @param {Link} link */
export function drawHeader(view, link) {
  const { run, slices } = view.shown;
  const status = view.paused ? "paused" : link;
  document.title = run.title ? `${run.title} - kflame` : "kflame";
  setText(byId("title"), run.title || "kflame");
  setText(byId("status"), (byId("status").className = status));
  // The capture goes on during a pause, and so do its rate and its losses.
  const [last, before] = [view.latest.slices.at(-1), view.latest.slices.at(-2)];
  const rate = last && before && last.end > before.end ? last.hits / (last.end - before.end) : 0;
  setText(byId("rate"), link === "live" ? `${amount(rate < 10 ? rate : Math.round(rate))} hits/s` : "");
  setText(byId("losses"), view.latest.run.losses.join(", "));
  setText(byId("caption"), view.metric.caption.join(" · "));
  setText(byId("flip"), view.callers ? "Callers" : "Callees");
  byId("pause").hidden = link !== "live" && !view.paused;
  byId("pause").ariaPressed = String(view.paused);
  byId("reset").hidden = link !== "live";

  const menu = /** @type {HTMLSelectElement} */ (byId("metric"));
  menu.length = run.metrics.length;
  run.metrics.forEach((metric, index) => setText(menu.options[index], metric.name));
  if (menu.selectedIndex !== view.metricIndex) menu.selectedIndex = view.metricIndex;
  menu.hidden = run.metrics.length < 2;

  const { search, flame } = view;
  const matched = search?.total ? `${share(search.total, flame.totals[ROOT])} matched` : "no match";
  setText(byId("matched"), !search ? "" : search.isInvalid ? "not a regular expression" : matched);
  byId("matched").className = search?.isInvalid ? "invalid" : "";

  const isPart = view.window || view.dropped.length > 0;
  const isWaiting = link === "live" && !view.window && slices.length > 0;
  byId("empty").hidden = flame.totals[ROOT] > 0;
  setText(byId("empty"), isWaiting ? "Waiting for hits" : `No ${view.metric.name}${isPart ? " in this window" : ""}`);
}

/** @param {View} view */
export function drawFooter(view) {
  const { flame, shown } = view;
  const figures = figuresOf(view, flame.selected).join(" · ");
  setText(byId("selected"), flame.label(flame.selected));
  setText(byId("figures"), figures);
  const present = new Set(shown.stacks.frames.map((frame) => frame.owner));
  const owners = shown.run.owners.filter((_, index) => index !== NOBODY && present.has(index));
  const legend = view.metric.pair
    ? [swatch(changeColour({ before: 1, after: 5 })), "grew", swatch(changeColour({ before: 5, after: 1 })), "shrank"]
    : owners.flatMap((owner) => [swatch(cssColour(owner.colour)), owner.name]);
  byId("legend").replaceChildren(...legend);
}

/** @param {View} view @param {Block} [block] @param {MouseEvent} [pointer] */
export function drawTooltip(view, block, pointer) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !block || view.flame.totals[ROOT] === 0;
  byId("graph").style.cursor = tooltip.hidden ? "" : "pointer";
  if (!block || !pointer) return;
  const { box, narrow } = block;
  const title = narrow ? `${amount(narrow.length)} too narrow to draw` : view.flame.label(box);
  const lines = narrow ? ["Zoom in, or search for them."] : figuresOf(view, box);
  tooltip.replaceChildren(element("b", title), ...lines.map((line) => element("p", line)));
  const { offsetWidth, offsetHeight } = tooltip;
  const left = Math.max(0, Math.min(pointer.clientX + 14, innerWidth - offsetWidth - 8));
  const fitsBelow = pointer.clientY + 18 + offsetHeight < innerHeight;
  tooltip.style.translate = `${left}px ${pointer.clientY + (fitsBelow ? 18 : -12 - offsetHeight)}px`;
}

/** @param {View} view @param {number} box */
function figuresOf(view, box) {
  const { flame, metric } = view;
  const [total, all, change] = [flame.totals[box], flame.totals[ROOT], view.changeOf(box)];
  const show = (/** @type {number} */ value) => amount(value, metric.unit);
  const figures = [
    change ? `${changeText(change)}: ${show(change.before)} → ${show(change.after)}` : `${show(total)} ${metric.name}`,
    `${share(total, all)} of all`,
  ];
  if (flame.zoom !== ROOT && flame.pathTo(box).includes(flame.zoom)) {
    figures.push(`${share(total, flame.totals[flame.zoom])} of zoom`);
  }
  const own = Math.max(0, flame.children(box).reduce((rest, it) => rest - flame.totals[it], total));
  if (flame.isCut(box)) {
    figures.push("the outer frames of these stacks were left out");
  } else if (box !== ROOT && (own > 0 || !view.callers)) {
    // From the other end, what stops at a box is not its own work but the start of a stack.
    figures.push(`${view.callers ? "starts here" : "self"} ${show(own)} (${share(own, all)})`);
  }
  const source = flame.frame(box)?.source;
  return source ? [...figures, source] : figures;
}
