// The top functions or, in a comparison, the largest changes.

import { ROOT } from "./flame.js";
import { ROOTS, withRoom } from "./message.js";
import { sized } from "./tally.js";
import { amount, byId, changeText, element, setText, share } from "./text.js";
/** @import { Stacks } from "./message.js" */
/** @import { View } from "./view.js" */

const PAGE = 40;

/**
 * @param {Float64Array} own @param {Float64Array} total @param {Int32Array} functions
 * @param {Int32Array} parents @param {Float64Array} values @param {Float64Array} subtrees
 */
function addToFunctions(own, total, functions, parents, values, subtrees) {
  for (let node = values.length - 1; node >= ROOTS; node--) {
    const func = functions[node];
    const subtree = subtrees[node];
    subtrees[parents[node]] += subtree;
    own[func < 0 ? ~func : func] += values[node];
    if (func >= 0) total[func] += subtree;
  }
}

/** Sums by function. A stack counts once in a total, however often it recurses. */
class FunctionSums {
  known = ROOTS;
  /** Each node's function, inverted if one of its callers has the same. @type {Int32Array} */
  functions = new Int32Array(0);
  subtrees = new Float64Array(0);

  /** @param {Stacks} stacks */
  constructor(stacks) {
    this.stacks = stacks;
  }

  /** @param {number} nodes */
  readNewNodes(nodes) {
    const { parents, frameOf, frames } = this.stacks;
    const functions = (this.functions = withRoom(this.functions, nodes));
    for (; this.known < nodes; this.known++) {
      const func = frames[frameOf[this.known]].func;
      let above = parents[this.known];
      while (above >= ROOTS && functions[above] !== func) above = parents[above];
      functions[this.known] = above >= ROOTS ? ~func : func;
    }
    return functions;
  }

  /** @param {Float64Array} values */
  sum(values) {
    const { parents, frames } = this.stacks;
    const functions = this.readNewNodes(values.length);
    const own = new Float64Array(frames.length);
    const total = new Float64Array(frames.length);
    const subtrees = (this.subtrees = sized(this.subtrees, values.length));
    subtrees.set(values);
    addToFunctions(own, total, functions, parents, values, subtrees);
    return [own, total];
  }
}

/**
 * The start of a sorted list, without sorting it all.
 * @param {number[]} items @param {number} count @param {(a: number, b: number) => number} compare
 */
function foremost(items, count, compare) {
  /** @type {number[]} */
  let best = [];
  let last;
  for (const item of items) {
    if (last !== undefined && compare(item, last) >= 0) continue;
    if (best.push(item) < 2 * count) continue;
    best = best.sort(compare).slice(0, count);
    last = best[count - 1];
  }
  return best.sort(compare).slice(0, count);
}

export class Table {
  panel = byId("functions");
  body = /** @type {HTMLTableSectionElement} */ (byId("rows"));
  /** 0 for self, and 1 for total. */
  order = 0;
  length = PAGE;
  drawn = "";

  /** @param {View} view @param {(label: string) => void} onPick */
  constructor(view, onPick) {
    this.view = view;
    this.sums = new FunctionSums(view.shown.stacks);
    // By self, all the sleep of timed calls would be the scheduler's.
    if (view.metric.pair && view.shown.run.metrics.some((it) => it.name === "calls")) this.order = 1;
    const onClick = (/** @type {string} */ id, /** @type {() => void} */ action) =>
      byId(id).addEventListener("click", () => {
        action();
        this.draw();
      });
    onClick("by-self", () => (this.order = 0));
    onClick("by-total", () => (this.order = 1));
    onClick("more", () => (this.length *= 4));
    this.body.addEventListener("click", ({ target }) => {
      const label = /** @type {Element} */ (target).closest("tr")?.lastChild?.textContent;
      if (label) onPick(label);
    });
  }

  draw() {
    const { view, body, order } = this;
    const wanted = [view.version, order, this.length].join();
    this.panel.hidden = view.panel !== "functions";
    if (this.panel.hidden || this.drawn === wanted) return;
    this.drawn = wanted;
    const { stacks } = view.shown;
    if (this.sums.stacks !== stacks) this.sums = new FunctionSums(stacks);
    const shown = this.sums.sum(view.own);
    const other = view.other && this.sums.sum(view.other);
    const changeOf = (/** @type {number} */ column, /** @type {number} */ func) =>
      other && view.change(shown[column][func], other[column][func]);
    const sizesOfChange = (/** @type {number} */ column) =>
      shown[column].map((_, func) => {
        const { before = 0, after = 0 } = changeOf(column, func) ?? {};
        return Math.abs(after - before);
      });
    const [first, second] = [order, 1 - order].map((column) => (other ? sizesOfChange(column) : shown[column]));
    const functions = [];
    for (let func = 0; func < shown[1].length; func++) if (shown[1][func] || other?.[1][func]) functions.push(func);
    const top = foremost(functions, this.length, (a, b) => first[b] - first[a] || second[b] - second[a]);
    while (body.rows.length > top.length) body.deleteRow(-1);
    top.forEach((func, place) => {
      // Rows are kept, since a click is lost if its row goes while the button is down.
      const row = body.rows[place] ?? body.insertRow();
      while (row.cells.length < 5) row.append(element("td"));
      for (const column of [0, 1]) {
        const [figure, note] = [row.cells[2 * column], row.cells[2 * column + 1]];
        const [value, change] = [shown[column][func], changeOf(column, func)];
        const growth = change && changeText(change) !== "same" ? change.after - change.before : 0;
        const sign = growth > 0 ? "+" : growth < 0 ? "-" : "";
        setText(figure, sign + amount(change ? Math.abs(growth) : value, view.metric.unit));
        setText(note, change ? changeText(change) : share(value, view.flame.totals[ROOT]));
        figure.className = note.className = growth > 0 ? "grew" : growth < 0 ? "shrank" : "";
      }
      const { functionLabel, colour } = stacks.frames[func];
      setText(row.cells[4], (row.cells[4].title = functionLabel));
      row.cells[4].style.setProperty("--owner", colour);
    });
    const lengths = [...body.rows].flatMap(({ cells }) => [0, 2].map((at) => cells[at].textContent.length));
    this.panel.style.setProperty("--digits", String(lengths.reduce((a, b) => Math.max(a, b), 8)));
    ["by-self", "by-total"].forEach((id, column) => {
      byId(id).ariaPressed = String(column === order);
      setText(byId(id), ["Self", "Total"][column] + (other ? " change" : ""));
    });
    byId("scaled").hidden = !view.isScaled;
    setText(byId("scaled"), view.isScaled ? `Changes from the scaled values: ${view.metric.caption[0]}` : "");
    byId("more").hidden = top.length === functions.length;
    setText(byId("more"), `Show more of ${amount(functions.length)}`);
  }
}
