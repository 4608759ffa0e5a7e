// The parts of the page, and the keys, buttons and clicks that drive them.

import { drawFooter, drawHeader, drawTooltip } from "./details.js";
import { ROOT } from "./flame.js";
import { Graph } from "./graph.js";
import { selectBeside, selectChild, selectMatch, zoomOut, zoomTo } from "./moves.js";
import { saveFolded, savePage } from "./save.js";
import { escapePattern } from "./search.js";
import { Strip } from "./strip.js";
import { Table } from "./table.js";
import { byId } from "./text.js";
/** @import { Link } from "./details.js" */
/** @import { View } from "./view.js" */

/** @type {Record<string, string>} */
const SAME_KEYS = { ArrowLeft: "h", ArrowDown: "j", ArrowUp: "k", ArrowRight: "l", Home: "g", End: "G", " ": "p" };
const BUTTON_KEYS = { flip: "f", table: "t", pause: "p", reset: "r", whole: "R", save: "s", folded: "S", help: "?" };
/** The keys after which the selection is scrolled into view. */
const MOVING_KEYS = ["h", "j", "k", "l", "g", "G", "n", "N", "f", "Enter", "Backspace"];

export class Controls {
  /** @type {Link} */ link = "saved";
  /** @type {MouseEvent | undefined} */ pointer;
  field = /** @type {HTMLInputElement} */ (byId("search"));
  help = /** @type {HTMLDialogElement} */ (byId("keys"));

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.graph = new Graph(view);
    this.strip = new Strip(view, () => this.draw());
    this.table = new Table(view, (label) => {
      // A box may have an offset after its name.
      const end = label.search(/( \(inlined\))?( \[[^[]*\])?$/);
      this.find(`^${escapePattern(label.slice(0, end))}(\\+0x\\w+)?${escapePattern(label.slice(end))}$`);
      this.press("n");
    });
    if (view.metric.pair) this.toggleTable();
    this.listenToMouse();
    this.listenToKeys();
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  draw(showsSelection = false) {
    drawHeader(this.view, this.link);
    drawFooter(this.view);
    this.table.draw();
    this.strip.draw();
    this.graph.draw(showsSelection);
    this.point(this.pointer);
  }

  /** @param {MouseEvent} [pointer] */
  point(pointer) {
    this.pointer = pointer;
    drawTooltip(this.view, pointer && this.graph.blockAt(pointer), pointer);
  }

  /** @param {string} query */
  find(query) {
    this.view.find((this.field.value = query));
  }

  toggleTable() {
    byId("table").ariaPressed = String(!this.table.panel.toggleAttribute("hidden"));
  }

  /** Tells whether the key means anything. @param {string} key */
  press(key) {
    const { view } = this;
    const { flame } = view;
    const { rows } = this.graph;
    const inwards = () => (flame.selected = flame.parents[flame.selected]);
    const outwards = () => selectChild(flame, rows, true);
    /** @type {Record<string, () => unknown>} */
    const actions = {
      h: () => selectBeside(flame, rows, -1),
      l: () => selectBeside(flame, rows, 1),
      j: view.callers ? outwards : inwards,
      k: view.callers ? inwards : outwards,
      g: () => zoomTo(flame, (flame.selected = ROOT)),
      G: () => {
        while (selectChild(flame, rows, false));
      },
      Enter: () => zoomTo(flame, flame.selected),
      Backspace: () => zoomOut(flame),
      Escape: () => (flame.zoom !== ROOT ? zoomOut(flame) : view.query ? this.find("") : view.window && view.showWindow()),
      "/": () => (this.field.focus(), this.field.select()),
      n: () => selectMatch(flame, view.search?.found ?? [], 1),
      N: () => selectMatch(flame, view.search?.found ?? [], -1),
      f: () => view.flip(),
      m: () => view.showMetric(view.metricIndex + 1),
      M: () => view.showMetric(view.metricIndex - 1),
      t: () => this.toggleTable(),
      p: () => (this.link === "live" || view.paused) && view.togglePause(),
      r: () => this.link === "live" && view.reset(),
      R: () => view.showWindow(),
      s: () => savePage(view),
      S: () => saveFolded(view),
      "?": () => this.help.showModal(),
    };
    if (!Object.hasOwn(actions, key)) return false;
    actions[key]();
    this.draw(MOVING_KEYS.includes(key));
    return true;
  }

  listenToMouse() {
    const { view, graph } = this;
    graph.canvas.addEventListener("mousemove", (event) => this.point(event));
    graph.canvas.addEventListener("mouseleave", () => this.point());
    graph.canvas.addEventListener("click", (event) => {
      const block = graph.blockAt(event);
      if (!block) return;
      view.flame.selected = block.box;
      this.press("Enter");
    });
    this.help.addEventListener("click", () => this.help.close());
    for (const [id, key] of Object.entries(BUTTON_KEYS)) byId(id).addEventListener("click", () => this.press(key));
    // After a click, Enter and Space are for the graph again and not for that button.
    addEventListener("click", ({ target, detail }) => {
      if (detail > 0 && target instanceof HTMLButtonElement) graph.scroller.focus();
    });
    const menu = /** @type {HTMLSelectElement} */ (byId("metric"));
    menu.addEventListener("change", () => {
      view.showMetric(menu.selectedIndex);
      this.draw();
    });
  }

  listenToKeys() {
    this.graph.scroller.focus();
    this.field.addEventListener("input", () => {
      this.view.find(this.field.value);
      this.draw();
    });
    addEventListener("keydown", (event) => {
      const { key, target } = event;
      if (event.ctrlKey || event.metaKey || event.altKey || this.help.open) return;
      if (target === this.field) {
        if (key !== "Enter" && key !== "Escape") return;
        if (key === "Escape") this.find("");
        this.graph.scroller.focus();
        this.draw();
        return;
      }
      const isForButton = target instanceof HTMLButtonElement && (key === "Enter" || key === " ");
      const isForMenu = target instanceof HTMLSelectElement && (key.length > 1 || key === " ");
      if (!isForButton && !isForMenu && this.press(SAME_KEYS[key] ?? key)) event.preventDefault();
    });
  }
}
