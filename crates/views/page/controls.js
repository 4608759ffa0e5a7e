// The parts of the page, and the keys, buttons and clicks that drive them.

import { drawFooter, drawTooltip, listNarrow } from "./details.js";
import { Graph } from "./graph.js";
import { drawHeader } from "./header.js";
import { selectBeside, selectChild, selectMatch, selectUpOrDown, zoomOut, zoomTo } from "./moves.js";
import { Address } from "./place.js";
import { partShown, saveFolded, savePage, savePprof } from "./save.js";
import { escapePattern } from "./search.js";
import { Source } from "./source.js";
import { Strip } from "./strip.js";
import { Table } from "./table.js";
import { byId } from "./text.js";
/** @import { Link } from "./header.js" */
/** @import { State } from "./message.js" */
/** @import { View } from "./view.js" */

/** @type {Record<string, string>} */
const SAME_KEYS = { ArrowLeft: "h", ArrowDown: "j", ArrowUp: "k", ArrowRight: "l", Home: "g", End: "G", " ": "p" };
const BUTTON_KEYS = {
  flip: "f", merge: "b", table: "t", lines: "a", pause: "p", reset: "r", whole: "R",
  save: "s", pprof: "P", folded: "S", help: "?",
};
/** The keys after which the selection is scrolled into view, and the source panel follows it. */
const MOVING_KEYS = ["h", "j", "k", "l", "g", "G", "n", "N", "f", "b", "a", "Enter", "Backspace"];

export class Controls {
  /** @type {Link} */ link = "saved";
  /** @type {MouseEvent | undefined} */ pointer;
  /** The last state of the run that the user has saved whole. @type {State | undefined} */ kept;
  field = /** @type {HTMLInputElement} */ (byId("search"));
  menu = /** @type {HTMLSelectElement} */ (byId("metric"));
  isMenuByMouse = false;

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.graph = new Graph(view);
    this.source = new Source(view);
    // Browsers limit how often a page may change its URL, so a drag does so only at its end.
    this.strip = new Strip(view, () => (this.strip.anchor === undefined ? this.changed() : this.draw()));
    this.table = new Table(view, (label) => this.pick(label));
    this.address = new Address(view, () => this.draw(true));
    this.listenToMouse();
    this.listenToKeys();
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    addEventListener("beforeunload", (event) => {
      // Once the server has gone, this page may be the only copy of the run.
      if (["ended", "disconnected"].includes(this.link) && this.kept !== view.latest) event.preventDefault();
    });
  }

  draw(showsSelection = false) {
    if (this.field.value !== this.view.query) this.field.value = this.view.query;
    drawHeader(this.view, this.link);
    drawFooter(this.view);
    this.table.draw();
    this.source.draw(this.link);
    this.strip.draw();
    this.graph.draw(showsSelection);
    this.point(this.pointer);
  }

  /** After anything that the user does. */
  changed(showsSelection = false) {
    this.address.update();
    this.draw(showsSelection);
  }

  /** @param {MouseEvent} [pointer] */
  point(pointer) {
    this.pointer = pointer;
    drawTooltip(this.view, pointer && this.graph.spotAt(pointer), pointer);
  }

  /** Goes to a function of the table. @param {string} label */
  pick(label) {
    const { view } = this;
    // A box may have an offset after its name.
    const end = label.search(/( \(inlined\))?( \[[^[]*\])?$/);
    view.find(`^${escapePattern(label.slice(0, end))}(\\+0x\\w+)?${escapePattern(label.slice(end))}$`);
    if (view.halves) view.merge(view.shown.stacks.functionNamed(label));
    this.press("n");
  }

  /** Undoes one choice: the innermost that there is. */
  escape() {
    const { view } = this;
    const zoomed = [view.flame, ...view.trees].find((it) => it.zoom !== it.base);
    if (view.panel === "source") view.panel = "";
    else if (zoomed) zoomOut(zoomed);
    else if (view.query) view.find("");
    else if (view.halves) view.merge();
    else if (view.window) view.showWindow();
  }

  /** Tells whether the key means anything. @param {string} key */
  press(key) {
    const { view } = this;
    const { flame } = view;
    const rows = this.graph.rows[view.side];
    const toggle = (/** @type {View["panel"]} */ panel) => (view.panel = view.panel === panel ? "" : panel);
    /** @type {Record<string, () => unknown>} */
    const actions = {
      h: () => selectBeside(flame, rows, -1),
      l: () => selectBeside(flame, rows, 1),
      j: () => selectUpOrDown(view, this.graph.rows, true),
      k: () => selectUpOrDown(view, this.graph.rows, false),
      g: () => view.trees.forEach((tree) => zoomTo(tree, (tree.selected = tree.base))),
      G: () => {
        while (selectChild(flame, rows, false));
      },
      Enter: () => (flame.selected === flame.base ? actions.g() : zoomTo(flame, flame.selected)),
      Backspace: () => zoomOut(flame),
      Escape: () => this.escape(),
      "/": () => (this.field.focus(), this.field.select()),
      n: () => selectMatch(view, 1),
      N: () => selectMatch(view, -1),
      f: () => view.flip(),
      b: () => view.merge(flame.selected === flame.base ? undefined : flame.frame(flame.selected)?.func),
      a: () => toggle("source"),
      m: () => view.showMetric(view.metricIndex + 1),
      M: () => view.showMetric(view.metricIndex - 1),
      t: () => toggle("functions"),
      p: () => (this.link === "live" || view.paused) && view.togglePause(),
      r: () => this.link === "live" && view.reset(),
      R: () => view.showWindow(),
      s: () => (savePage(view), (this.kept = view.latest)),
      P: () => (savePprof(view), partShown(view) || (this.kept = view.latest)),
      S: () => saveFolded(view),
      "?": () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal(),
    };
    if (!Object.hasOwn(actions, key)) return false;
    actions[key]();
    const moves = MOVING_KEYS.includes(key);
    if (moves) view.annotated = view.flame.frame(view.flame.selected)?.func;
    this.changed(moves);
    return true;
  }

  listenToMouse() {
    const { view, graph, menu } = this;
    graph.canvas.addEventListener("mousemove", (event) => this.point(event));
    graph.canvas.addEventListener("mouseleave", () => this.point());
    graph.canvas.addEventListener("click", (event) => {
      const spot = graph.spotAt(event);
      if (!spot) return;
      const flame = view.trees[spot.side];
      const zoom = (/** @type {number} */ box) => {
        [view.side, flame.selected] = [Math.max(0, view.trees.indexOf(flame)), box];
        this.press("Enter");
      };
      if (!spot.narrow) return zoom(spot.box);
      this.point();
      listNarrow(view, flame, spot.narrow, zoom);
    });
    for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("click", () => dialog.close());
    for (const [id, key] of Object.entries(BUTTON_KEYS)) byId(id).addEventListener("click", () => this.press(key));
    // After a click, Enter and Space are for the graph again and not for that button.
    addEventListener("click", ({ target, detail }) => {
      if (detail > 0 && target instanceof HTMLButtonElement && !this.hasDialog()) graph.scroller.focus();
    });
    menu.addEventListener("pointerdown", () => (this.isMenuByMouse = true));
    menu.addEventListener("blur", () => (this.isMenuByMouse = false));
    menu.addEventListener("change", () => {
      view.showMetric(menu.selectedIndex);
      graph.scroller.focus();
      this.changed();
    });
  }

  hasDialog() {
    return document.querySelector("dialog[open]") !== null;
  }

  listenToKeys() {
    const { scroller } = this.graph;
    scroller.focus();
    this.field.addEventListener("input", () => {
      this.view.find(this.field.value);
      this.changed();
    });
    addEventListener("keydown", (event) => {
      const { key, target } = event;
      if (event.altKey || this.hasDialog()) return;
      if (event.ctrlKey || event.metaKey) {
        // The browser's own search cannot read the canvas. It is a second Ctrl-F away.
        if (key === "f" && target !== this.field && this.press("/")) event.preventDefault();
        return;
      }
      if (target === this.field) {
        if (key !== "Enter" && key !== "Escape") return;
        if (key === "Escape") this.view.find("");
        scroller.focus();
        this.changed();
        return;
      }
      const isForButton = target instanceof HTMLButtonElement && (key === "Enter" || key === " ");
      // A menu that was opened and closed again keeps the focus, with no event to say so.
      const isForMenu = target === this.menu && !this.isMenuByMouse && (key.length > 1 || key === " ");
      if (!isForButton && !isForMenu && this.press(SAME_KEYS[key] ?? key)) event.preventDefault();
    });
  }
}
