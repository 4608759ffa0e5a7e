// The flame graph on its canvas.

import { ROOT } from "./flame.js";
import { byId, changeColour, changeText, share, startDrawing } from "./text.js";
/** @import { Flame } from "./flame.js" */
/** @import { View } from "./view.js" */

/**
 * A box in its row. With `narrow`, it stands for those children of `box`, too narrow to draw.
 * @typedef {{box: number, left: number, width: number, narrow?: number[]}} Block
 * @typedef {Block & {side: number}} Spot A block, and which of the view's trees has it.
 */

const ROW = 20;
const NARROWEST = 2;
/** The least width of the mark for narrower boxes, so that it can be clicked. */
const NARROW_MARK = 6;
const MARK_COLOUR = "#cdcdd2";

/** @param {Flame} flame @param {number} width */
function layOut(flame, width) {
  /** @type {Block[][]} */
  const rows = flame.pathTo(flame.zoom).map((box) => [{ box, left: 0, width }]);
  const { totals } = flame;
  const scale = width / totals[flame.zoom];
  for (;;) {
    /** @type {Block[]} */
    const row = [];
    for (const parent of rows[rows.length - 1]) {
      if (parent.narrow) continue;
      const [wide, narrow] = /** @type {number[][]} */ ([[], []]);
      for (const it of flame.children(parent.box)) (totals[it] * scale < NARROWEST ? narrow : wide).push(it);
      let left = parent.left;
      // By name, so that boxes keep their order from one update to the next.
      for (const box of wide.sort((a, b) => (flame.label(a) < flame.label(b) ? -1 : 1))) {
        row.push({ box, left, width: totals[box] * scale });
        left += totals[box] * scale;
      }
      const rest = narrow.reduce((sum, box) => sum + totals[box], 0) * scale;
      if (rest === 0) continue;
      const mark = Math.max(rest, Math.min(NARROW_MARK, parent.width / 4));
      row.push({ box: parent.box, left: Math.min(left, parent.left + parent.width - mark), width: mark, narrow });
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}

export class Graph {
  scroller = byId("scroller");
  canvas = /** @type {HTMLCanvasElement} */ (byId("graph"));
  /** Those of each of the view's trees, from its base on. @type {Block[][][]} */ rows = [];
  /** The top of the base's row before any scrolling. */
  home = 0;
  /** How far the picture is scrolled down from there, so that the base stays put as it grows. */
  scrolled = 0;
  /** How much of the picture is out of sight above, before any scrolling. */
  spare = 0;
  height = 0;

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.scroller.addEventListener("scroll", () => {
      const scrolled = this.scroller.scrollTop - this.spare;
      if (Math.abs(scrolled - this.scrolled) < 1) return;
      this.scrolled = scrolled;
      this.paint();
    });
  }

  /** @param {boolean} showsSelection Whether to scroll to it. */
  draw(showsSelection) {
    const { flame, trees, halves } = this.view;
    const height = (this.height = this.scroller.clientHeight);
    this.canvas.style.height = `${height}px`;
    this.rows = trees.map((tree) => layOut(tree, this.scroller.clientWidth));
    const [above, below] = [false, true].map((down) => {
      return ROW * ((this.rows[trees.findIndex((tree) => tree.growsDown === down)]?.length ?? 1) - 1);
    });
    const room = height - ROW;
    // A merged function leaves the middle only to give one of its trees room that the other can spare.
    const middle = [above, Math.round(room / 2), room - below].sort((a, b) => a - b)[1];
    this.home = halves ? middle : flame.growsDown ? 0 : room;
    this.spare = Math.max(0, above - this.home);
    const spareBelow = Math.max(0, this.home + below - room);
    if (showsSelection) {
      const top = this.home + (flame.growsDown ? ROW : -ROW) * (flame.pathTo(flame.selected).length - 1);
      const margin = Math.min(4 * ROW, room / 2);
      this.scrolled = Math.min(Math.max(this.scrolled, top + margin - room), top - margin);
    }
    this.scrolled = Math.max(-this.spare, Math.min(this.scrolled, spareBelow));
    byId("spacer").style.height = `${this.spare + height + spareBelow}px`;
    this.scroller.scrollTop = this.spare + this.scrolled;
    this.paint();
  }

  /** @param {number} level Rows below the base's, or above it if negative. */
  rowAt(level) {
    const side = level === 0 ? 0 : this.view.trees.findIndex((tree) => tree.growsDown === level > 0);
    return { side, blocks: this.rows[side]?.[Math.abs(level)] ?? [] };
  }

  /** @param {number} y From the top of the canvas. */
  levelAt(y) {
    return Math.floor((y + this.scrolled - this.home) / ROW);
  }

  /** @param {{clientX: number, clientY: number}} point @returns {Spot | undefined} */
  spotAt({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const { side, blocks } = this.rowAt(this.levelAt(clientY - top));
    const x = clientX - left;
    // A mark may lie over the end of the box before it.
    const block = blocks.filter((it) => it.left <= x && x < it.left + it.width).at(-1);
    return block && { ...block, side };
  }

  paint() {
    const { view, height } = this;
    const { pen, theme } = startDrawing(this.canvas);
    if (view.flame.totals[view.flame.base] === 0) return;
    const [faded, quiet, match, ink, mono] = ["faded", "quiet", "match", "text", "mono"].map(theme);
    pen.font = `12px ${mono}`;
    const letter = pen.measureText("m").width;
    // A search that led to the merged function should not grey all that is around it.
    const hasMatches = view.searches.some(({ found, flame }) => found.some((box) => box !== flame.base));
    for (let level = this.levelAt(0); level <= this.levelAt(height); level++) {
      const { side, blocks } = this.rowAt(level);
      if (blocks.length === 0) continue;
      const [flame, search] = [view.trees[side], view.searches.at(side)];
      const top = Math.round(this.home + level * ROW - this.scrolled);
      const isAboveZoom = Math.abs(level) < flame.pathTo(flame.zoom).length - 1;
      const hasSelection = side === view.side || (level === 0 && view.flame.selected === view.flame.base);
      const selected = hasSelection ? view.flame.selected : ROOT;
      pen.font = `${view.halves && level === 0 ? "bold " : ""}12px ${mono}`;
      for (const block of blocks) {
        const { box, narrow } = block;
        const left = Math.round(block.left);
        const width = Math.max(1, Math.round(block.left + block.width) - left - 1);
        const isSelected = selected !== ROOT && (narrow ? narrow.includes(selected) : box === selected);
        const change = view.changeOf(flame, box);
        const isMatch = search?.wanted[flame.texts[box]];
        const isFaded = !isMatch && (isAboveZoom || hasMatches || flame.isCut(box));
        if (narrow) {
          pen.fillStyle = search && narrow.some((it) => search.leads[it]) ? match : "#777c";
          pen.fillRect(left, top + ROW / 2 - 2, width, 3);
        } else {
          const usual = change ? changeColour(change) : (flame.frame(box)?.colour ?? MARK_COLOUR);
          pen.fillStyle = isMatch ? match : isFaded ? faded : usual;
          pen.fillRect(left, top, width, ROW - 1);
        }
        if (isSelected || (!narrow && flame.isCut(box))) {
          pen.setLineDash(isSelected ? [] : [3, 3]);
          pen.strokeStyle = ink;
          pen.strokeRect(left + 0.5, top + 0.5, width - 1, ROW - 2);
        }
        const room = Math.floor((width - 6) / letter);
        if (narrow || room < 3) continue;
        const label = flame.label(box);
        pen.fillStyle = isFaded ? quiet : "#16161a";
        pen.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label, left + 4, top + 14, width - 5);
        if (room < label.length + 8) continue;
        const figure = change ? changeText(change) : share(flame.totals[box], flame.totals[flame.base]);
        pen.fillStyle = isFaded ? quiet : "#16161ab0";
        pen.fillText(figure, left + width - 4 - figure.length * letter, top + 14);
      }
    }
  }
}
