// The figures of a box: in the footer, in the tooltip, and in the list of narrow boxes.

import { ROOT } from "./flame.js";
import { NOBODY, cssColour } from "./message.js";
import { widestFirst } from "./moves.js";
import { amount, byId, changeColour, changeText, element, setText, share, swatch } from "./text.js";
/** @import { Flame } from "./flame.js" */
/** @import { Spot } from "./graph.js" */
/** @import { Change } from "./text.js" */
/** @import { View } from "./view.js" */

const LONGEST_LIST = 1000;

/** @param {View} view */
export function drawFooter(view) {
  const { flame, shown } = view;
  const figures = figuresOf(view, flame, flame.selected).join(" · ");
  setText(byId("selected"), flame.label(flame.selected));
  setText(byId("figures"), figures);
  const present = new Set(shown.stacks.frames.map((frame) => frame.owner));
  const owners = shown.run.owners.filter((_, index) => index !== NOBODY && present.has(index));
  const legend = view.metric.pair
    ? [swatch(changeColour({ before: 1, after: 5 })), "grew", swatch(changeColour({ before: 5, after: 1 })), "shrank"]
    : owners.flatMap((owner) => [swatch(cssColour(owner.colour)), owner.name]);
  byId("legend").replaceChildren(...legend);
}

/** @param {View} view @param {Spot} [spot] @param {MouseEvent} [pointer] */
export function drawTooltip(view, spot, pointer) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !spot || view.flame.totals[view.flame.base] === 0;
  byId("graph").style.cursor = tooltip.hidden ? "" : "pointer";
  if (!spot || !pointer) return;
  const { box, narrow } = spot;
  const flame = view.trees[spot.side];
  const title = narrow ? `${amount(narrow.length)} too narrow to draw` : flame.label(box);
  const lines = narrow ? ["Click to list them."] : figuresOf(view, flame, box);
  tooltip.replaceChildren(element("b", title), ...lines.map((line) => element("p", line)));
  const { offsetWidth, offsetHeight } = tooltip;
  const left = Math.max(0, Math.min(pointer.clientX + 14, innerWidth - offsetWidth - 8));
  const fitsBelow = pointer.clientY + 18 + offsetHeight < innerHeight;
  tooltip.style.translate = `${left}px ${pointer.clientY + (fitsBelow ? 18 : -12 - offsetHeight)}px`;
}

/** @param {View} view @param {Flame} flame @param {number[]} boxes @param {(box: number) => void} onPick */
export function listNarrow(view, flame, boxes, onPick) {
  const buttons = widestFirst(flame, boxes).slice(0, LONGEST_LIST).map((box) => {
    const button = element("button", element("b", flame.label(box)), element("span", figuresOf(view, flame, box)[0]));
    button.addEventListener("click", () => onPick(box));
    return button;
  });
  const rest = boxes.length - buttons.length;
  const more = rest > 0 ? [element("p", `The arrow keys and search reach ${amount(rest)} more.`)] : [];
  const dialog = /** @type {HTMLDialogElement} */ (byId("narrow"));
  dialog.replaceChildren(element("h2", `${amount(boxes.length)} too narrow to draw`), ...buttons, ...more);
  dialog.showModal();
}

/** Both sides on one scale, whichever of them is drawn. @param {View} view @param {Change} change */
function beforeAndAfter({ metric, isScaled }, { before, after }) {
  return `${amount(before, metric.unit)}${isScaled && before > 0 ? " (scaled)" : ""} → ${amount(after, metric.unit)}`;
}

/** @param {View} view @param {Flame} flame @param {number} box */
function figuresOf(view, flame, box) {
  const { metric } = view;
  const [total, all, change] = [flame.totals[box], flame.totals[ROOT], view.changeOf(flame, box)];
  const show = (/** @type {number} */ value) => amount(value, metric.unit);
  const side = !metric.pair ? "" : view.metricIndex === metric.pair.before ? " before" : " after";
  const figures = [
    change ? `${changeText(change)}: ${beforeAndAfter(view, change)}` : `${show(total)} ${metric.name}`,
    `${share(total, all)} of all${side}`,
  ];
  if (box !== flame.base && flame.base !== ROOT) {
    figures.push(`${share(total, flame.totals[flame.base])} of ${flame.label(flame.base)}`);
  }
  if (flame.zoom !== flame.base && flame.pathTo(box).includes(flame.zoom)) {
    figures.push(`${share(total, flame.totals[flame.zoom])} of zoom`);
  }
  // The merged function's self is in the tree of its callees.
  const tree = box === flame.base ? view.trees[0] : flame;
  const own = tree.own(box, tree.totals);
  const ownChange = change && view.change(own, tree.own(box, tree.others));
  if (flame.isCut(box)) {
    figures.push("the outer frames of these stacks were left out");
  } else if (box !== ROOT && (own > 0 || !tree.callers)) {
    // From the other end, what stops at a box is not its own work but the start of a stack.
    const value = ownChange ? beforeAndAfter(view, ownChange) : `${show(own)} (${share(own, all)})`;
    figures.push(`${tree.callers ? "starts here" : "self"} ${value}`);
  }
  const { file, line, look } = flame.frame(box) ?? {};
  if (!file) return figures;
  // A box holds all the lines of its function, and the source panel tells them apart.
  const hasOneLine = box !== flame.base && flame.stacks.frames.every((it) => it.look !== look || it.line === line);
  return [...figures, line && hasOneLine ? `${file}:${line}` : file];
}
