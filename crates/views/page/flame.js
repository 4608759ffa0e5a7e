// The tree that the picture draws: the stacks from either end. A box keeps its number as they grow.

import { CUT_ROOT, NOBODY, ROOTS, withRoom } from "./message.js";
import { sized } from "./tally.js";
/** @import { Stacks } from "./message.js" */

/** The box that holds everything. It is nobody's child, so it also ends a list. */
export const ROOT = 0;
/** A box's text is one of the run's marks, or else `MARKS` more than a frame's number. */
export const [ALL, CUT, EMPTY, MARKS] = [0, 1, 2, 3];

/**
 * Gives up at a stack that has no box yet.
 * @param {Float64Array} totals @param {Int32Array} ends @param {Float64Array} own
 */
function addToEnds(totals, ends, own) {
  for (let node = 0; node < own.length; node++) {
    if (own[node] <= 0) continue;
    if (ends[node] === ROOT) return false;
    totals[ends[node]] += own[node];
  }
  return true;
}

/** @param {Float64Array} totals @param {Int32Array} parents */
function addToParents(totals, parents) {
  for (let box = totals.length - 1; box > ROOT; box--) totals[parents[box]] += totals[box];
}

export class Flame {
  count = 1;
  /** @type {Int32Array} */ parents = new Int32Array(1);
  /** @type {Int32Array} */ texts = new Int32Array(1);
  /** @type {Int32Array} */ firstChildren = new Int32Array(1);
  /** @type {Int32Array} */ siblings = new Int32Array(1);
  /** Boxes by parent and text. A `Map` of a million takes several times as long. */
  slots = new Int32Array(1024);
  /** For each node, the box where its stack ends. @type {Int32Array} */
  ends = new Int32Array(0);
  /** For callees: each node's box, inverted while a cut mark is still due. @type {Int32Array} */
  places = Int32Array.of(ROOT, ~ROOT);
  placed = ROOTS;
  totals = new Float64Array(1);
  /** In a comparison, the other side. */
  others = new Float64Array(1);
  /** The first box that is drawn. */
  base = ROOT;
  zoom = ROOT;
  selected = ROOT;
  /** The zooms to go back to. @type {number[]} */
  earlierZooms = [];

  /** @param {Stacks} stacks @param {boolean} callers @param {string[]} marks */
  constructor(stacks, callers, marks) {
    this.stacks = stacks;
    this.callers = callers;
    this.growsDown = callers;
    this.marks = marks;
  }

  /** @param {Float64Array} own @param {Float64Array} [other] */
  update(own, other) {
    this.placeNewNodes();
    this.ends = withRoom(this.ends, own.length);
    const { count } = this;
    this.totals = this.sum(own, this.totals);
    if (other) this.others = this.sum(other, this.others);
    // Both sides need a total for the boxes that only one of them made.
    if (other && this.count > count) this.totals = this.sum(own, this.totals);
  }

  /** @param {Float64Array} own @param {Float64Array<ArrayBuffer>} spare */
  sum(own, spare) {
    let totals = sized(spare, this.count).fill(0);
    if (!addToEnds(totals, this.ends, own)) {
      own.forEach((value, node) => value > 0 && (this.ends[node] ||= this.endOf(node)));
      totals = sized(totals, this.count).fill(0);
      addToEnds(totals, this.ends, own);
    }
    addToParents(totals, this.parents);
    return totals;
  }

  /** @param {number} box */
  frame(box) {
    return this.texts[box] < MARKS ? undefined : this.stacks.frames[this.texts[box] - MARKS];
  }

  /** @param {number} box */
  label(box) {
    return this.frame(box)?.label ?? this.marks[this.texts[box]];
  }

  /** Every label, in the order of `texts`. */
  labels() {
    return this.marks.concat(this.stacks.frames.map((frame) => frame.label));
  }

  /** @param {number} box */
  isCut(box) {
    return this.texts[box] === CUT;
  }

  /** Those with a total. @param {number} box */
  children(box) {
    const found = [];
    for (let child = this.firstChildren[box]; child !== ROOT; child = this.siblings[child]) {
      if (this.totals[child] > 0) found.push(child);
    }
    return found;
  }

  /** What stops at a box. @param {number} box @param {Float64Array} totals Of either side. */
  own(box, totals) {
    let rest = totals[box];
    for (let child = this.firstChildren[box]; child !== ROOT; child = this.siblings[child]) rest -= totals[child];
    return Math.max(0, rest);
  }

  /** From the base to the box. @param {number} box */
  pathTo(box) {
    const path = [box];
    while (box !== this.base && box !== ROOT) path.push((box = this.parents[box]));
    return path.reverse();
  }

  /** A box's name outside this tree: the labels after the base. @param {number} box */
  labelsTo(box) {
    return this.pathTo(box).slice(1).map((it) => this.label(it));
  }

  /** Goes as near as it can. @param {string[]} labels */
  boxAt(labels) {
    let at = this.base;
    for (const label of labels) {
      let child = this.firstChildren[at];
      while (child !== ROOT && this.label(child) !== label) child = this.siblings[child];
      if (child === ROOT) break;
      at = child;
    }
    return at;
  }

  /** Goes to the place that the user had in another tree. @param {Flame} old */
  takePlaceOf(old) {
    [this.zoom, this.selected] = [old.zoom, old.selected].map((box) => this.boxAt(old.labelsTo(box)));
  }

  placeNewNodes() {
    if (this.callers) return;
    const { count, parents, frameOf, frames } = this.stacks;
    const places = (this.places = withRoom(this.places, count));
    for (let node = this.placed; node < count; node++) {
      const [above, frame] = [places[parents[node]], frames[frameOf[node]]];
      const text = MARKS + frame.look;
      if (above >= 0) places[node] = this.child(above, text);
      else if (frame.owner === NOBODY) places[node] = ~this.child(~above, text);
      else places[node] = this.child(this.child(~above, CUT), text);
    }
    this.placed = count;
  }

  /** @param {number} node */
  endOf(node) {
    let [end, cutIsDue] = [ROOT, node === CUT_ROOT];
    if (this.callers) {
      const { frames, labels, cut } = this.stacks.path(node);
      // The values that split a profile stay at the root, whichever way the stacks grow.
      for (let at = 0; at < frames.length; at++) {
        end = this.child(end, MARKS + frames[at < labels ? at : frames.length - 1 - at + labels].look);
      }
      cutIsDue = cut;
    } else if (node >= ROOTS) {
      cutIsDue = this.places[node] < 0;
      end = cutIsDue ? ~this.places[node] : this.places[node];
    }
    if (cutIsDue) return this.child(end, CUT);
    return end === ROOT ? this.child(end, EMPTY) : end;
  }

  /** Finds or makes a box. @param {number} parent @param {number} text */
  child(parent, text) {
    const slot = this.slotOf(parent, text);
    if (this.slots[slot] !== ROOT) return this.slots[slot];
    const box = (this.slots[slot] = this.count++);
    if (box === this.parents.length) {
      this.parents = withRoom(this.parents, this.count);
      this.texts = withRoom(this.texts, this.count);
      this.firstChildren = withRoom(this.firstChildren, this.count);
      this.siblings = withRoom(this.siblings, this.count);
    }
    this.parents[box] = parent;
    this.texts[box] = text;
    this.siblings[box] = this.firstChildren[parent];
    this.firstChildren[parent] = box;
    if (2 * this.count > this.slots.length) {
      this.slots = new Int32Array(4 * this.slots.length);
      for (let it = 1; it <= box; it++) this.slots[this.slotOf(this.parents[it], this.texts[it])] = it;
    }
    return box;
  }

  /** @param {number} parent @param {number} text */
  slotOf(parent, text) {
    const mask = this.slots.length - 1;
    const hash = Math.imul(parent, 0x9e3779b1) + Math.imul(text, 0x85ebca6b);
    for (let slot = (hash ^ (hash >>> 15)) & mask; ; slot = (slot + 1) & mask) {
      const box = this.slots[slot];
      if (box === ROOT || (this.parents[box] === parent && this.texts[box] === text)) return slot;
    }
  }
}
