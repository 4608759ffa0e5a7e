// Moving the selection and the zoom.

/** @import { Flame } from "./flame.js" */
/** @import { Block } from "./graph.js" */
/** @import { View } from "./view.js" */

/** A box that is brought into view gets at least this part of the width. */
const READABLE = 1 / 40;

/** @param {Flame} flame @param {number} box */
export function zoomTo(flame, box) {
  const above = flame.pathTo(box).slice(0, -1);
  flame.earlierZooms = [...flame.earlierZooms, flame.zoom].filter((it) => above.includes(it));
  flame.zoom = box;
}

/** @param {Flame} flame */
export function zoomOut(flame) {
  flame.zoom = flame.earlierZooms.pop() ?? flame.base;
}

/** Selects a box, and zooms no further than it needs. @param {Flame} flame @param {number} box */
function reveal(flame, box) {
  const path = flame.pathTo(box);
  const fits = (/** @type {number} */ it) => flame.totals[it] * READABLE <= flame.totals[box];
  if (!path.includes(flame.zoom) || !fits(flame.zoom)) zoomTo(flame, path.find(fits) ?? box);
  flame.selected = box;
}

/** The widest child that is drawn, or else the widest. @param {Flame} flame @param {Block[][]} rows @param {boolean} mayZoom */
export function selectChild(flame, rows, mayZoom) {
  const row = rows[flame.pathTo(flame.selected).length] ?? [];
  const drawn = row.filter((it) => !it.narrow && flame.parents[it.box] === flame.selected);
  const choice = drawn.length || !mayZoom ? drawn.map((it) => it.box) : flame.children(flame.selected);
  if (choice.length === 0) return false;
  const widest = choice.reduce((a, b) => (flame.totals[b] > flame.totals[a] ? b : a));
  if (drawn.length) flame.selected = widest;
  else reveal(flame, widest);
  return true;
}

/** @param {Flame} flame */
function selectParent(flame) {
  if (flame.selected !== flame.base) flame.selected = flame.parents[flame.selected];
}

/** From the merged function, it goes into either tree. @param {View} view @param {Block[][][]} rows @param {boolean} down */
export function selectUpOrDown(view, rows, down) {
  if (view.halves && view.flame.selected === view.flame.base) {
    view.side = down ? 0 : 1;
    view.flame.selected = view.flame.base;
  }
  if (view.flame.growsDown === down) selectChild(view.flame, rows[view.side], true);
  else selectParent(view.flame);
}

/** @param {Flame} flame @param {number[]} boxes */
export function widestFirst(flame, boxes) {
  return [...boxes].sort((a, b) => flame.totals[b] - flame.totals[a]);
}

/** It also visits the boxes that are too narrow to draw. @param {Flame} flame @param {Block[][]} rows @param {number} step */
export function selectBeside(flame, rows, step) {
  const blocks = rows[flame.pathTo(flame.selected).length - 1] ?? [];
  const row = blocks.flatMap(({ box, narrow }) => (narrow ? widestFirst(flame, narrow) : [box]));
  const at = row.indexOf(flame.selected);
  if (at < 0) selectParent(flame);
  else flame.selected = row[at + step] ?? row[at];
}

/**
 * From the widest to the narrowest. What is gone or new has a box on only one side, so it goes there.
 * @param {View} view @param {number} step
 */
export function selectMatch(view, step) {
  const { searches } = view;
  if (searches.every((it) => it.found.length === 0) && searches.some((it) => it.isInOther)) {
    view.showMetric(view.otherIndex);
  }
  const order = view.matches().sort((a, b) => b.total - a.total);
  const at = order.findIndex(({ side, box }) => side === view.side && box === view.flame.selected);
  const next = order.at(at < 0 ? Math.min(step, 0) : (at + step) % order.length);
  if (!next) return;
  view.side = next.side;
  reveal(view.flame, next.box);
}
