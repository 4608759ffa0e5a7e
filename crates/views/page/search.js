// Finding boxes by name.

import { ROOT } from "./flame.js";
/** @import { Flame } from "./flame.js" */

export class Search {
  /** For each text of the flame, whether it matches. */
  wanted = new Uint8Array(0);
  /** For each box, whether there is a first match at or beyond it. */
  leads = new Uint8Array(0);
  /** The matches that do not lie beyond another. @type {number[]} */
  found = [];
  /** Of the stacks that hold a match, each counted once. */
  total = 0;
  isInvalid = false;

  /** @param {string} query @param {Flame} flame */
  constructor(query, flame) {
    const wanted = (this.wanted = this.match(query, flame.labels()));
    const { count, parents, texts, totals } = flame;
    const covered = new Uint8Array(count);
    const leads = (this.leads = new Uint8Array(count));
    for (let box = 1; box < count; box++) {
      if (covered[parents[box]]) {
        covered[box] = 1;
      } else if (wanted[texts[box]] && totals[box] > 0) {
        covered[box] = 1;
        this.found.push(box);
        this.total += totals[box];
        for (let it = box; it !== ROOT && !leads[it]; it = parents[it]) leads[it] = 1;
      }
    }
  }

  /** As it is, or else as a regular expression. @param {string} query @param {string[]} labels */
  match(query, labels) {
    const flags = query === query.toLowerCase() ? "i" : "";
    const test = (/** @type {string} */ pattern) => {
      const expression = new RegExp(pattern, flags);
      const wanted = new Uint8Array(labels.length);
      for (let text = 1; text < labels.length; text++) wanted[text] = +expression.test(labels[text]);
      return wanted;
    };
    const literal = test(escapePattern(query));
    try {
      return literal.includes(1) ? literal : test(query);
    } catch {
      this.isInvalid = true;
      return literal;
    }
  }
}

/** @param {string} text */
export function escapePattern(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}
