// Each node's own value over some slices of the run.

import { readPairs } from "./message.js";
/** @import { Slice } from "./message.js" */

/** It adds only the new slices for as long as they continue those that it has. */
export class Tally {
  values = new Float64Array(0);
  metric = -1;
  after = 0;
  last = 0;

  /** @param {Slice[]} slices @param {number} metric @param {number} nodes */
  sum(slices, metric, nodes) {
    const after = slices[0]?.after ?? -1;
    const continues = metric === this.metric && after === this.after;
    const done = continues ? slices.findIndex((slice) => slice.last === this.last) + 1 : 0;
    if (nodes > this.values.length) {
      const larger = new Float64Array(Math.ceil(1.25 * nodes));
      larger.set(this.values);
      this.values = larger;
    }
    const values = this.values;
    if (done === 0) values.fill(0);
    for (const slice of slices.slice(done)) {
      let node = 0;
      readPairs(slice.columns[metric], (step, gain) => {
        values[(node += step)] += gain;
      });
    }
    Object.assign(this, { metric, after, last: slices.at(-1)?.last ?? -1 });
    return values.subarray(0, nodes);
  }
}

/** One tally less another. */
export class Balance {
  gained = new Tally();
  dropped = new Tally();
  values = new Float64Array(0);

  /** @param {Slice[]} slices @param {Slice[]} less @param {number} metric @param {number} nodes */
  sum(slices, less, metric, nodes) {
    const gained = this.gained.sum(slices, metric, nodes);
    if (less.length === 0) return gained;
    const dropped = this.dropped.sum(less, metric, nodes);
    const values = (this.values = sized(this.values, nodes));
    for (let node = 0; node < nodes; node++) values[node] = gained[node] - dropped[node];
    return values;
  }
}

/** An array of that length, with anything in it. @param {Float64Array<ArrayBuffer>} old @param {number} length */
export function sized(old, length) {
  const fits = old.buffer.byteLength >= 8 * length;
  return new Float64Array(fits ? old.buffer : new ArrayBuffer(10 * length), 0, length);
}
