// What the user has chosen to see of a run, and the values that follow from it.

import { Flame } from "./flame.js";
import { Search } from "./search.js";
import { Tally } from "./tally.js";
/** @import { Slice, State } from "./message.js" */

export class View {
  paused = false;
  query = "";
  /** @type {Search | undefined} */ search;
  // These two hold on to their slices, so they stay exact when the server joins slices later.
  /** The selected stretch of the run. @type {Slice[] | undefined} */ window;
  /** What came before a reset. @type {Slice[]} */ dropped = [];
  /** Each node's own value. @type {Float64Array} */ own = new Float64Array(0);
  /** In a comparison, the other side's. @type {Float64Array | undefined} */ other;
  /** It goes up whenever the values may have changed. */
  version = 0;
  tallies = [new Tally(), new Tally()];
  /** One for each orientation, so that each keeps its zoom. @type {Flame[]} */
  flames = [];

  /** @param {State} state */
  constructor(state) {
    this.latest = state;
    this.shown = state;
    this.metricIndex = state.run.shownMetric;
    this.callers = state.run.callers;
    this.recount();
  }

  get flame() {
    return this.flames[+this.callers];
  }

  get metric() {
    const none = { name: "hits", unit: "Count", caption: [], pair: null };
    return this.shown.run.metrics[this.metricIndex] ?? none;
  }

  /** @param {State} state */
  receive(state) {
    this.latest = state;
    if (this.paused) return;
    const [old, isAnew] = [this.flame, state.stacks !== this.shown.stacks];
    this.shown = state;
    if (isAnew) {
      [this.flames, this.window, this.dropped] = [[], undefined, []];
      this.tallies = [new Tally(), new Tally()];
      if (this.metricIndex >= state.run.metrics.length) this.metricIndex = state.run.shownMetric;
    }
    if (!this.window) this.recount();
    if (isAnew) this.flame.takePlaceOf(old);
  }

  togglePause() {
    this.paused = !this.paused;
    this.receive(this.latest);
  }

  flip() {
    this.callers = !this.callers;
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
    [this.window, this.dropped] = [window, []];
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
    this.search = query ? new Search(query, this.flame) : undefined;
  }

  /** In a comparison, a value beside the other side's. @param {number} shown @param {number} other */
  change(shown, other) {
    const pair = this.metric.pair;
    if (!pair) return undefined;
    if (this.metricIndex === pair.after) return { before: other * pair.scale, after: shown };
    return { before: shown * pair.scale, after: other };
  }

  /** @param {number} box */
  changeOf(box) {
    return this.change(this.flame.totals[box], this.flame.others[box]);
  }

  recount() {
    const { run, stacks, slices } = this.shown;
    const sum = (/** @type {number} */ side, /** @type {number} */ metric) =>
      this.tallies[side].sum(this.window ?? slices, this.dropped, metric, stacks.count);
    const pair = this.metric.pair;
    this.own = run.metrics.length ? sum(0, this.metricIndex) : new Float64Array(stacks.count);
    this.other = pair ? sum(1, pair.before + pair.after - this.metricIndex) : undefined;
    this.flames[+this.callers] ??= new Flame(stacks, this.callers, run.marks);
    this.flame.update(this.own, this.other);
    if (this.search?.flame === this.flame) this.search.update();
    else this.find(this.query);
    this.version++;
  }
}
