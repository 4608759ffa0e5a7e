// Moving the selection and the zoom.

import { ROOT } from "./flame.js";
/** @import { Flame } from "./flame.js" */
/** @import { Block } from "./graph.js" */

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
  flame.zoom = flame.earlierZooms.pop() ?? ROOT;
}

/** Selects a box, and zooms no further than it needs. @param {Flame} flame @param {number} box */
export function reveal(flame, box) {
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

/** One that has become too narrow to draw moves to its parent. @param {Flame} flame @param {Block[][]} rows @param {number} step */
export function selectBeside(flame, rows, step) {
  const row = (rows[flame.pathTo(flame.selected).length - 1] ?? []).filter((it) => !it.narrow);
  const at = row.findIndex((it) => it.box === flame.selected);
  flame.selected = at < 0 ? flame.parents[flame.selected] : (row[at + step] ?? row[at]).box;
}

/** From the widest to the narrowest. @param {Flame} flame @param {number[]} found @param {number} step */
export function selectMatch(flame, found, step) {
  const order = [...found].sort((a, b) => flame.totals[b] - flame.totals[a]);
  const at = order.indexOf(flame.selected);
  const next = order.at(at < 0 ? Math.min(step, 0) : (at + step) % order.length);
  if (next !== undefined) reveal(flame, next);
}
