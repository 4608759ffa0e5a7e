// A page in the system's Chromium, used as a person would use it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const ROW = 20;

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  assert(found, "there is no chromium on PATH");
  return found;
}

export class Tab {
  /** @type {string[]} */ requests = [];
  /** @type {string[]} */ errors = [];

  /** @param {import("playwright-core").Page} page */
  constructor(page) {
    this.page = page;
    page.on("request", (request) => this.requests.push(request.url()));
    page.on("pageerror", (error) => this.errors.push(String(error.stack)));
    page.on("console", (message) => this.errors.push(message.text()));
  }

  /** Loads a saved page afresh. @param {string} file */
  async open(file, hash = "") {
    await this.page.goto("about:blank");
    this.requests.length = 0;
    await this.page.goto(pathToFileURL(file).href + hash);
    await this.shows("#status", /^saved$/);
  }

  /** Types a query, and gives what the page says of it. @param {string} query */
  async search(query) {
    await this.page.fill("#search", query);
    await this.press("Enter");
    return this.text("#matched");
  }

  /** Presses keys one by one, and gives the selected box after each. @param {string[]} keys */
  async walk(...keys) {
    const boxes = [];
    for (const key of keys) {
      await this.press(key);
      boxes.push(`${await this.text("#selected")} ${(await this.text("#figures")).split(" ")[0]}`);
    }
    return boxes;
  }

  /** Whether the browser asks before it leaves the page. If so, it stays. */
  async asksToStay() {
    let asked = false;
    const stay = (/** @type {import("playwright-core").Dialog} */ dialog) => {
      asked = dialog.type() === "beforeunload";
      return dialog.dismiss();
    };
    this.page.on("dialog", stay);
    await this.page.goto("about:blank").catch((error) => assert(asked, error));
    this.page.off("dialog", stay);
    return asked;
  }

  /** @param {string[]} keys */
  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /** @param {string} selector */
  text(selector) {
    return this.page.locator(selector).innerText();
  }

  /** Waits until an element's text matches. @param {string} selector @param {RegExp} pattern */
  async shows(selector, pattern) {
    await this.until(async () => assert.match(await this.text(selector), pattern));
  }

  /** @param {() => Promise<unknown>} check It throws until it is content. */
  async until(check) {
    for (const deadline = Date.now() + 20_000; ; await this.page.waitForTimeout(20)) {
      try {
        return await check();
      } catch (error) {
        if (Date.now() > deadline || this.errors.length > 0) throw error;
      }
    }
  }

  /** The cells of a table. */
  async rows(table = "#rows") {
    return (await this.page.locator(`${table} tr`).allInnerTexts()).map((row) => row.split("\t"));
  }

  /**
   * Points at a box, and gives the colour there.
   * @param {number} depth @param {number} across From 0 to 1.
   */
  async hover(depth, across) {
    const graph = this.page.locator("#graph");
    const area = await graph.boundingBox();
    assert(area);
    const growsDown = (await this.text("#flip")) === "Callers";
    const [x, y] = [across * area.width, growsDown ? depth * ROW + 2 : area.height - (depth + 1) * ROW + 3];
    await this.page.mouse.move(area.x + x, area.y + y);
    return graph.evaluate((/** @type {HTMLCanvasElement} */ canvas, [x, y]) => {
      return [...(canvas.getContext("2d")?.getImageData(x, y, 1, 1).data ?? [])];
    }, [x, y]);
  }

  /** @param {number} depth @param {number} across */
  async click(depth, across) {
    await this.hover(depth, across);
    await this.page.mouse.down();
    await this.page.mouse.up();
  }

  /** Gives the file that a key downloads. @param {string} key @param {string} [path] In place of the page's choice. */
  async download(key, path) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.press(key)]);
    path ??= download.suggestedFilename();
    await download.saveAs(path);
    return path;
  }
}

/** Fails if the page reports any error. @param {(tab: Tab) => Promise<void>} use */
export async function withTab(use) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
  try {
    const tab = new Tab(await browser.newPage({ viewport: { width: 1400, height: 900 } }));
    tab.page.setDefaultTimeout(60_000);
    await use(tab).finally(() => assert.deepEqual(tab.errors.filter((it) => !it.includes("willReadFrequently")), []));
  } finally {
    await browser.close();
  }
}

/** Runs `kflame view --serve` meanwhile. @param {string} kflame @param {string[]} args @param {(url: string) => Promise<void>} use */
export async function whileServed(kflame, args, use) {
  const server = spawn(kflame, ["view", ...args, "--serve"], { stdio: ["ignore", "ignore", "pipe"] });
  try {
    let said = "";
    for await (const line of createInterface(server.stderr)) {
      said += line;
      const url = /http:\S+/.exec(line);
      if (url) return await use(url[0]);
    }
    assert.fail(said);
  } finally {
    server.kill();
  }
}
