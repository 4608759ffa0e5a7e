// What the user has chosen to see of a run, and the values that follow from it.

import { Flame } from "./flame.js";
import { Half } from "./merged.js";
import { Search } from "./search.js";
import { Tally } from "./tally.js";
/** @import { Slice, State } from "./message.js" */

export class View {
  paused = false;
  query = "";
  /** One for each tree in the picture, if there is a query. @type {Search[]} */ searches = [];
  // These two hold on to their slices, so they stay exact when the server joins slices later.
  /** The selected stretch of the run. @type {Slice[] | undefined} */ window;
  /** What came before a reset. @type {Slice[]} */ dropped = [];
  /** When the window begins, in seconds. */
  windowStart = 0;
  /** Each node's own value. @type {Float64Array} */ own = new Float64Array(0);
  /** In a comparison, the other side's. @type {Float64Array | undefined} */ other;
  /** It goes up whenever the values may have changed. */
  version = 0;
  tallies = [new Tally(), new Tally()];
  /** One for each orientation, so that each keeps its zoom. @type {Flame[]} */
  flames = [];
  /** In the merged view, the callees and the callers. @type {Half[] | undefined} */ halves;
  /** Which of `trees` has the selection. */
  side = 0;
  /** @type {"functions" | "source" | ""} */ panel = "";
  /** The function in the source panel. @type {number | undefined} */ annotated;

  /** @param {State} state */
  constructor(state) {
    this.latest = state;
    this.shown = state;
    this.metricIndex = state.run.shownMetric;
    this.callers = state.run.callers;
    this.recount();
    if (this.metric.pair) this.panel = "functions";
  }

  /** Those in the picture. @returns {Flame[]} */
  get trees() {
    return this.halves ?? [this.flames[+this.callers]];
  }

  get flame() {
    return this.trees[this.side];
  }

  /** The stretch of the run that is shown. */
  get span() {
    const slices = this.window ?? this.shown.slices;
    const hitsOf = (/** @type {Slice[]} */ some) => some.reduce((sum, slice) => sum + slice.hits, 0);
    return {
      isPart: this.window !== undefined || this.dropped.length > 0,
      from: this.window ? this.windowStart : (this.dropped.at(-1)?.end ?? 0),
      to: slices.at(-1)?.end ?? 0,
      hits: hitsOf(slices) - hitsOf(this.dropped),
    };
  }

  /** In a comparison, the metric of the other side. */
  get otherIndex() {
    const { pair } = this.metric;
    return pair ? pair.before + pair.after - this.metricIndex : this.metricIndex;
  }

  get isScaled() {
    return (this.metric.pair?.scale ?? 1) !== 1;
  }

  get metric() {
    const none = { name: "hits", unit: "Count", pprofUnit: "count", caption: [], pair: null };
    return this.shown.run.metrics[this.metricIndex] ?? none;
  }

  /** @param {State} state */
  receive(state) {
    this.latest = state;
    if (this.paused) return;
    const [oldTrees, oldSide, oldFrames] = [this.trees, this.side, this.shown.stacks.frames];
    const isAnew = state.stacks !== this.shown.stacks;
    this.shown = state;
    if (!isAnew) {
      if (!this.window) this.recount();
      return;
    }
    [this.flames, this.window, this.dropped] = [[], undefined, []];
    this.tallies = [new Tally(), new Tally()];
    if (this.metricIndex >= state.run.metrics.length) this.metricIndex = state.run.shownMetric;
    const again = (func = -1) => state.stacks.functionNamed(oldFrames[func]?.functionLabel);
    this.annotated = again(this.annotated);
    this.merge(again(this.halves?.[0].func));
    if (this.trees.length !== oldTrees.length) return;
    this.trees.forEach((it, side) => it.takePlaceOf(oldTrees[side]));
    this.side = oldSide;
  }

  togglePause() {
    this.paused = !this.paused;
    this.receive(this.latest);
  }

  flip() {
    this.callers = !this.callers;
    this.merge();
  }

  /** @param {number} [func] With none, it is the whole graph again. */
  merge(func) {
    const { stacks, run } = this.shown;
    this.halves = func === undefined ? undefined : [false, true].map((it) => new Half(stacks, it, run.marks, func));
    this.side = 0;
    this.recount();
  }

  /** @param {number} index It wraps round. */
  showMetric(index) {
    const count = this.shown.run.metrics.length || 1;
    this.metricIndex = (index + count) % count;
    this.recount();
  }

  /** @param {Slice[]} [window] None is the whole run. */
  showWindow(window) {
    const { slices } = this.shown;
    [this.window, this.dropped] = [window, []];
    this.windowStart = (window && slices[slices.indexOf(window[0]) - 1]?.end) ?? 0;
    this.recount();
  }

  reset() {
    [this.window, this.dropped, this.paused] = [undefined, [], false];
    this.receive(this.latest);
    this.dropped = this.shown.slices;
    this.recount();
  }

  /** @param {string} query */
  find(query) {
    this.query = query;
    this.searches = query ? this.trees.map((tree) => new Search(query, tree)) : [];
  }

  /** The merged function is in both its trees, and counts once. */
  matches() {
    return this.searches.flatMap(({ found, flame }, side) =>
      found.filter((box) => side === 0 || box !== flame.base).map((box) => ({ side, box, total: flame.totals[box] })),
    );
  }

  /** In a comparison, a value beside the other side's. @param {number} shown @param {number} other */
  change(shown, other) {
    const pair = this.metric.pair;
    if (!pair) return undefined;
    if (this.metricIndex === pair.after) return { before: other * pair.scale, after: shown };
    return { before: shown * pair.scale, after: other };
  }

  /** @param {Flame} flame @param {number} box */
  changeOf(flame, box) {
    return this.change(flame.totals[box], flame.others[box]);
  }

  recount() {
    const { run, stacks, slices } = this.shown;
    const sum = (/** @type {number} */ side, /** @type {number} */ metric) =>
      this.tallies[side].sum(this.window ?? slices, this.dropped, metric, stacks.count);
    this.own = run.metrics.length ? sum(0, this.metricIndex) : new Float64Array(stacks.count);
    this.other = this.metric.pair ? sum(1, this.otherIndex) : undefined;
    this.flames[+this.callers] ??= new Flame(stacks, this.callers, run.marks);
    for (const tree of this.trees) tree.update(this.own, this.other);
    if (this.searches[0]?.flame === this.trees[0]) this.searches.forEach((it) => it.update());
    else this.find(this.query);
    this.version++;
  }
}
