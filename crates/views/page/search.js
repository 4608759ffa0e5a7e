// Finding boxes by name.

import { ROOT } from "./flame.js";
import { withRoom } from "./message.js";
/** @import { Flame } from "./flame.js" */

export class Search {
  /** For each text of the flame, whether it matches. */
  wanted = new Uint8Array(0);
  /** For each box, whether there is a first match at or beyond it. */
  leads = new Uint8Array(0);
  /** Those of `outermost` that have a total. @type {number[]} */
  found = [];
  /** Of the stacks that hold a match, each counted once. */
  total = 0;
  /** In a comparison, whether the other side has a match. */
  isInOther = false;
  isInvalid = false;
  /** The boxes that match and have no match above them, with or without a total. @type {number[]} */
  outermost = [];
  /** For each box, whether it or one above it matches. @type {Int32Array} */
  covered = new Int32Array(0);
  boxesRead = 1;
  revisionRead = -1;

  /** @param {string} query @param {Flame} flame */
  constructor(query, flame) {
    this.query = query;
    this.flame = flame;
    this.update();
  }

  /** Follows the flame as it grows. */
  update() {
    const { stacks, parents, totals, others, count } = this.flame;
    if (this.revisionRead !== stacks.revision) {
      const wanted = this.match(this.query, this.flame.labels());
      if (this.wanted.some((was, text) => was !== wanted[text])) [this.boxesRead, this.outermost] = [1, []];
      [this.wanted, this.revisionRead] = [wanted, stacks.revision];
    }
    this.readNewBoxes();
    this.found = this.outermost.filter((box) => totals[box] > 0);
    this.total = this.found.reduce((sum, box) => sum + totals[box], 0);
    this.isInOther = this.outermost.some((box) => others[box] > 0);
    const leads = (this.leads = new Uint8Array(count));
    for (const box of this.found) {
      for (let it = box; it !== ROOT && !leads[it]; it = parents[it]) leads[it] = 1;
    }
  }

  /** Whether a match is in the picture, however narrow. */
  isInZoom() {
    const { zoom } = this.flame;
    return this.found.length > 0 && (zoom === ROOT || this.leads[zoom] > 0 || this.covered[zoom] > 0);
  }

  readNewBoxes() {
    const { count, parents, texts } = this.flame;
    const covered = (this.covered = withRoom(this.covered, count));
    for (let box = this.boxesRead; box < count; box++) {
      covered[box] = covered[parents[box]] | this.wanted[texts[box]];
      if (covered[box] > covered[parents[box]]) this.outermost.push(box);
    }
    this.boxesRead = count;
  }

  /** As it is, or else as a glob, or else as a regular expression. @param {string} query @param {string[]} labels */
  match(query, labels) {
    const flags = query === query.toLowerCase() ? "i" : "";
    const test = (/** @type {string} */ pattern) => {
      const expression = new RegExp(pattern, flags);
      const wanted = new Uint8Array(labels.length);
      for (let text = 1; text < labels.length; text++) wanted[text] = +expression.test(labels[text]);
      return wanted;
    };
    const literal = test(escapePattern(query));
    const isGlob = /[*?[]/.test(query) && !/[\\^$()|+]|\.\*/.test(query);
    this.isInvalid = false;
    if (literal.includes(1)) return literal;
    try {
      const globbed = isGlob ? test(globPattern(query)) : literal;
      return globbed.includes(1) ? globbed : test(query);
    } catch {
      this.isInvalid = !isGlob;
      return literal;
    }
  }
}

/** For a whole name, with or without its offset and module. @param {string} glob */
function globPattern(glob) {
  const parts = glob.split(/\*+/).map((part) =>
    part.replace(/\[(!?)([^\]]+)\]|[^]/g, (whole, not, set) => {
      return set ? `[${not && "^"}${set}]` : whole === "?" ? "." : escapePattern(whole);
    }),
  );
  // A lookahead never backtracks, or many stars would take for ever.
  const middle = parts.slice(1, -1).map((part, at) => `(?=(.*?${part}))(?:\\${at + 1})`);
  const last = parts.length > 1 ? `.*${parts.at(-1)}` : "";
  return `^${parts[0]}${middle.join("")}${last}(#\\d+)?(\\+0x\\w+)?( \\(inlined\\))?( \\[.*\\])?$`;
}

/** @param {string} text */
export function escapePattern(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}
