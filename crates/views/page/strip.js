// The run over time. Dragging across it selects a window.

import { byId, counted, elapsed, setText, startDrawing } from "./text.js";
/** @import { View } from "./view.js" */

export class Strip {
  canvas = /** @type {HTMLCanvasElement} */ (byId("strip"));
  /** The time at which a drag began. @type {number | undefined} */
  anchor;

  /** @param {View} view @param {() => void} onChange */
  constructor(view, onChange) {
    this.view = view;
    const drag = (/** @type {PointerEvent} */ event) => {
      if (this.anchor === undefined) return;
      const time = this.timeAt(event);
      this.select(Math.min(this.anchor, time), Math.max(this.anchor, time));
      onChange();
    };
    this.canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.anchor = this.timeAt(event);
      drag(event);
    });
    this.canvas.addEventListener("pointermove", drag);
    this.canvas.addEventListener("lostpointercapture", () => {
      this.anchor = undefined;
      onChange();
    });
  }

  get duration() {
    return this.view.shown.slices.at(-1)?.end ?? 0;
  }

  /** @param {PointerEvent} event */
  timeAt({ clientX }) {
    const { left, width } = this.canvas.getBoundingClientRect();
    return Math.min(Math.max((clientX - left) / width, 0), 1) * this.duration;
  }

  /** Takes the slices that the stretch touches. @param {number} from @param {number} to */
  select(from, to) {
    const { slices } = this.view.shown;
    const first = slices.findIndex((slice) => slice.end >= from);
    const last = slices.findIndex((slice) => slice.end > to);
    this.view.showWindow(slices.slice(first, last < 0 ? undefined : last + 1));
  }

  draw() {
    const { view, duration } = this;
    const { slices, run } = view.shown;
    byId("time").hidden = duration === 0 || (run.ended && slices.length < 2);
    if (byId("time").hidden) return;
    const { isPart, from, to, hits } = view.span;
    const { pen, width, height, theme } = startDrawing(this.canvas);
    const [bar, line] = [theme("bar"), theme("line")];
    const x = (/** @type {number} */ time) => Math.round((time / duration) * width);
    const starts = [0, ...slices.map((slice) => slice.end)];
    const rates = slices.map((slice, at) => {
      // A sliver, as at the end of a run, would dwarf the rest with a rate that means little.
      const length = Math.max(slice.end - starts[at], duration / slices.length / 4);
      return (slice.totals[view.metricIndex] ?? 0) / length;
    });
    const peak = Math.max(...rates) || 1;
    slices.forEach((slice, at) => {
      const [left, right] = [x(starts[at]), x(slice.end)];
      const tall = Math.ceil((rates[at] / peak) * (height - 4));
      pen.fillStyle = slice.end > from && starts[at] < to ? bar : line;
      pen.fillRect(left, height - tall, Math.max(1, right - left - (right - left > 3 ? 1 : 0)), tall);
    });
    pen.strokeStyle = theme("accent");
    if (isPart) pen.strokeRect(x(from) + 0.5, 0.5, x(to) - x(from) - 1, height - 1);
    const part = `${elapsed(from)} to ${elapsed(to)}: ${counted(hits, "hit")}`;
    setText(byId("span"), isPart ? part : `${view.metric.name} over time; drag to select a window`);
    setText(byId("length"), elapsed(duration));
    byId("whole").hidden = !isPart;
  }
}
