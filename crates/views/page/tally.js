// Each node's own value over some slices of the run, less some others.

import { Varints } from "./message.js";
/** @import { Slice } from "./message.js" */

/** @param {Float64Array} values @param {Uint8Array} column @param {number} sign */
function addColumn(values, column, sign) {
  const varints = new Varints(column);
  for (let node = 0; varints.at < column.length; ) {
    node = (node + varints.next()) | 0;
    values[node] += sign * varints.next();
  }
}

/** It adds only the new slices for as long as they continue those that it has. */
export class Tally {
  values = new Float64Array(0);
  metric = -1;
  after = 0;
  last = 0;
  /** @type {Slice[]} */ less = [];

  /** @param {Slice[]} slices @param {Slice[]} less @param {number} metric @param {number} nodes */
  sum(slices, less, metric, nodes) {
    const after = slices[0]?.after ?? -1;
    const continues = metric === this.metric && after === this.after && less === this.less;
    const done = continues ? slices.findIndex((slice) => slice.last === this.last) + 1 : 0;
    if (nodes > this.values.length) {
      const larger = new Float64Array(Math.ceil(1.25 * nodes));
      larger.set(this.values);
      this.values = larger;
    }
    const values = this.values;
    if (done === 0) {
      values.fill(0);
      for (const slice of less) addColumn(values, slice.columns[metric], -1);
    }
    for (const slice of slices.slice(done)) addColumn(values, slice.columns[metric], 1);
    Object.assign(this, { metric, after, less, last: slices.at(-1)?.last ?? -1 });
    return values.subarray(0, nodes);
  }
}

/** An array of that length, with anything in it. @param {Float64Array<ArrayBuffer>} old @param {number} length */
export function sized(old, length) {
  const fits = old.buffer.byteLength >= 8 * length;
  return new Float64Array(fits ? old.buffer : new ArrayBuffer(10 * length), 0, length);
}
