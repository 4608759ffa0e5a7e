// Follows a capture whose stacks are all `outer;inner`. Arguments: its URL and its process id.
// Leaves the page as saved from the browser, and prints the last total.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { withTab } from "./chromium.js";

const [url, pid] = process.argv.slice(2);

await withTab(async (tab) => {
  const { page } = tab;
  const number = (/** @type {string} */ text) => parseInt(text.replaceAll(",", ""));
  const total = async () => number(await tab.text("#figures"));
  const updates = async () => {
    const enough = tab.requests.length + 4;
    await tab.until(async () => assert(tab.requests.length >= enough));
  };
  await page.goto(url);
  await tab.shows("#status", /^live$/);
  await tab.shows("#rate", /^[1-9].* hits\/s$/);
  await tab.shows("#figures", /^[1-9]/);

  await tab.click(1, 0.5);
  await tab.press("ArrowDown", "/", "o", "u", "t", "Enter");
  const before = await total();
  await updates();
  assert((await total()) > before);
  await tab.shows("#details", /^outer.*100.0% of zoom/);
  await tab.shows("#matched", /^100.0% matched$/);

  await tab.press("p");
  const paused = await total();
  await updates();
  assert.deepEqual([await total(), await tab.text("#status")], [paused, "paused"]);
  await tab.press("p");
  assert((await total()) > paused);

  // The strip counts hits and the graph adds up stacks, and each hit is one stack.
  const agree = async () => {
    const hits = number((await tab.text("#span")).split(": ")[1]);
    assert.equal(await total(), hits);
    return hits;
  };
  const strip = await page.locator("#strip").boundingBox();
  assert(strip);
  await page.mouse.move(strip.x + 0.3 * strip.width, strip.y + 9);
  await page.mouse.down();
  await page.mouse.move(strip.x + 0.5 * strip.width, strip.y + 9);
  await page.mouse.up();
  const inWindow = await agree();
  await updates();
  await tab.press("f", "f");
  assert.equal(await agree(), inWindow);
  await page.click("#whole");
  const whole = await total();
  assert(inWindow > 0 && inWindow < whole / 2);

  await tab.press("r");
  await updates();
  process.kill(Number(pid), "SIGINT");
  await tab.shows("#status", /^ended$/);
  const sinceReset = await agree();
  await tab.press("R");
  const last = await total();
  assert(sinceReset > 0 && sinceReset <= last - whole);
  assert.deepEqual(tab.requests.filter((it) => !it.startsWith(url)), []);

  for (const file of [await tab.download("s", "downloaded.html"), "run.html"]) {
    await page.goto(pathToFileURL(file).href);
    await tab.shows("#status", /^saved$/);
    assert.equal(await total(), last);
    assert(await page.isVisible("#strip"));
  }
  console.log(last);
});
