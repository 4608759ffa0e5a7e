// The flame graph on its canvas.

import { ROOT } from "./flame.js";
import { byId, changeColour, changeText, share, startDrawing } from "./text.js";
/** @import { Flame } from "./flame.js" */
/** @import { View } from "./view.js" */

/**
 * A box in its row. With `narrow`, it stands for those children of `box`, too narrow to draw.
 * @typedef {{box: number, left: number, width: number, narrow?: number[]}} Block
 */

const ROW = 20;
const NARROWEST = 2;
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
      if (rest > 0) row.push({ box: parent.box, left, width: rest, narrow });
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}

export class Graph {
  scroller = byId("scroller");
  canvas = /** @type {HTMLCanvasElement} */ (byId("graph"));
  /** @type {Block[][]} */ rows = [];
  /** How far the picture is scrolled from the root, which is at the top only for callers. */
  scrolled = 0;
  spare = 0;
  height = 0;

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.scroller.addEventListener("scroll", () => {
      const { scrollTop } = this.scroller;
      const scrolled = view.callers ? scrollTop : this.spare - scrollTop;
      if (Math.abs(scrolled - this.scrolled) < 1) return;
      this.scrolled = scrolled;
      this.paint();
    });
  }

  /** @param {boolean} showsSelection Whether to scroll to it. */
  draw(showsSelection) {
    const { flame, callers } = this.view;
    const height = (this.height = this.scroller.clientHeight);
    this.canvas.style.height = `${height}px`;
    this.rows = layOut(flame, this.scroller.clientWidth);
    this.spare = Math.max(0, this.rows.length * ROW - height);
    if (showsSelection) {
      const offset = (flame.pathTo(flame.selected).length - 1) * ROW;
      this.scrolled = Math.min(Math.max(this.scrolled, offset + 6 * ROW - height), offset - 2 * ROW);
    }
    this.scrolled = Math.max(0, Math.min(this.scrolled, this.spare));
    byId("spacer").style.height = `${height + this.spare}px`;
    this.scroller.scrollTop = callers ? this.scrolled : this.spare - this.scrolled;
    this.paint();
  }

  /** @param {{clientX: number, clientY: number}} point */
  blockAt({ clientX, clientY }) {
    const { left, top, bottom } = this.canvas.getBoundingClientRect();
    const fromRoot = this.scrolled + (this.view.callers ? clientY - top : bottom - clientY);
    const x = clientX - left;
    return this.rows[Math.floor(fromRoot / ROW)]?.find((it) => it.left <= x && x < it.left + it.width);
  }

  paint() {
    const { view, height } = this;
    const { flame, search } = view;
    const { pen, theme } = startDrawing(this.canvas);
    if (flame.totals[ROOT] === 0) return;
    const [faded, quiet, match, ink] = ["faded", "quiet", "match", "text"].map(theme);
    pen.font = `12px ${theme("mono")}`;
    const letter = pen.measureText("m").width;
    const zoomDepth = flame.pathTo(flame.zoom).length - 1;
    const end = Math.min(this.rows.length, (this.scrolled + height) / ROW);
    for (let depth = Math.floor(this.scrolled / ROW); depth < end; depth++) {
      const fromRoot = Math.round(depth * ROW - this.scrolled);
      const top = view.callers ? fromRoot : height - fromRoot - ROW + 1;
      for (const block of this.rows[depth]) {
        const { box, narrow } = block;
        const left = Math.round(block.left);
        const width = Math.max(1, Math.round(block.left + block.width) - left - 1);
        if (narrow) {
          pen.fillStyle = search && narrow.some((it) => search.leads[it]) ? match : "#8889";
          pen.fillRect(left, top + ROW / 2 - 2, width, 3);
          continue;
        }
        const change = view.changeOf(box);
        const isMatch = search?.wanted[flame.texts[box]];
        const isFaded = !isMatch && (depth < zoomDepth || search?.found.length || flame.isCut(box));
        const usual = change ? changeColour(change) : (flame.frame(box)?.colour ?? MARK_COLOUR);
        pen.fillStyle = isMatch ? match : isFaded ? faded : usual;
        pen.fillRect(left, top, width, ROW - 1);
        if (flame.isCut(box) || (box === flame.selected && box !== ROOT)) {
          pen.setLineDash(box === flame.selected ? [] : [3, 3]);
          pen.strokeStyle = ink;
          pen.strokeRect(left + 0.5, top + 0.5, width - 1, ROW - 2);
        }
        const room = Math.floor((width - 6) / letter);
        if (room < 3) continue;
        const label = flame.label(box);
        pen.fillStyle = isFaded ? quiet : "#16161a";
        pen.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label, left + 4, top + 14, width - 5);
        if (room < label.length + 8) continue;
        const figure = change ? changeText(change) : share(flame.totals[box], flame.totals[ROOT]);
        pen.fillStyle = isFaded ? quiet : "#16161ab0";
        pen.fillText(figure, left + width - 4 - figure.length * letter, top + 14);
      }
    }
  }
}
