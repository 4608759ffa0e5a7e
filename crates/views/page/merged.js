// One function with all its boxes merged, as two trees: its callers, and its callees.

import { ALL, CUT, Flame, MARKS, ROOT } from "./flame.js";
/** @import { Stacks } from "./message.js" */

/** A stack is split at its innermost call of the function, as in the terminal, so recursion counts once. */
export class Half extends Flame {
  /** @param {Stacks} stacks @param {boolean} callers @param {string[]} marks @param {number} func */
  constructor(stacks, callers, marks, func) {
    super(stacks, callers, marks);
    this.growsDown = !callers;
    this.func = func;
    this.base = this.zoom = this.selected = this.child(ROOT, MARKS + func);
    /** Never drawn. It takes the other stacks, so that the root still has the whole. */
    this.elsewhere = this.child(ROOT, ALL);
  }

  /** @param {number} box */
  label(box) {
    return box === this.base ? this.stacks.frames[this.func].functionLabel : super.label(box);
  }

  placeNewNodes() {}

  /** @param {number} node */
  endOf(node) {
    const { frames, labels, cut } = this.stacks.path(node);
    const at = frames.map((frame) => frame.func).lastIndexOf(this.func);
    if (at < 0) return this.elsewhere;
    const texts = frames.map((frame) => MARKS + frame.look);
    const split = cut && at >= labels ? at + 1 : at;
    if (cut) texts.splice(labels, 0, CUT);
    const part = this.callers ? texts.slice(0, split).reverse() : texts.slice(split + 1);
    return part.reduce((box, text) => this.child(box, text), this.base);
  }
}
