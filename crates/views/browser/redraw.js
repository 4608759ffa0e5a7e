// The browser's half of examples/redraw_page.rs. Each line printed asks for a new profile, but for
// the last, which has the milliseconds of the first picture and the median of each case.

import { withTab } from "./chromium.js";

const ROUNDS = 9;

/** Times, in the page, from a key or a whole message until the canvas has its pixels. */
function instrument() {
  const time = (/** @type {number} */ start) => {
    document.body.getBoundingClientRect();
    const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("graph"));
    canvas.getContext("2d")?.getImageData(0, 0, 1, 1);
    performance.measure("redraw", { start });
  };
  const arrayBuffer = Response.prototype.arrayBuffer;
  Response.prototype.arrayBuffer = async function () {
    const bytes = await arrayBuffer.call(this);
    const start = performance.now();
    // The page draws before it asks again.
    const ask = fetch;
    window.fetch = (url) => (time(start), (window.fetch = ask)(url));
    return bytes;
  };
  let pressed = 0;
  addEventListener("keydown", () => (pressed = performance.now()), { capture: true });
  document.addEventListener("keydown", () => addEventListener("keydown", () => time(pressed), { once: true }));
}

await withTab(async (tab) => {
  const { page } = tab;
  const measure = async (/** @type {() => unknown} */ act) => {
    await page.evaluate(() => performance.clearMeasures());
    await act();
    const read = () => page.evaluate(() => performance.getEntriesByName("redraw")[0]?.duration);
    while ((await read()) === undefined) await page.waitForTimeout(100);
    return read();
  };
  /** With no keys, it times new profiles. @param {string[]} keys */
  const median = async (...keys) => {
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      times.push(await measure(() => (keys.length ? tab.press(keys[round % keys.length]) : console.log("next"))));
    }
    return times.sort((a, b) => a - b)[(ROUNDS - 1) / 2];
  };
  await page.addInitScript(instrument);
  const figures = [await measure(() => page.goto(process.argv[2]))];
  await tab.press("G");
  figures.push(await median("l", "h"), await median("Enter", "Backspace"));
  await tab.press("g");
  figures.push(await median());
  await page.fill("#search", "n_1.*7$");
  figures.push(await median());
  await tab.press("Escape", "t");
  figures.push(await median());
  await tab.press("t", "r");
  figures.push(await median());
  console.log(figures.join(" "));
});
