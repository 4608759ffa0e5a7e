// Follows a capture whose stacks are all `outer;inner`. Arguments: its URL and its process id.
// Leaves the page as saved from the browser, and prints the totals of a window and of the run.

import assert from "node:assert/strict";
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
  await tab.shows("#matched", /^1 of 1, 100.0% of all$/);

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
    assert.match(await tab.text("#caption"), new RegExp(`^${hits.toLocaleString("en-US")} hits? from .* to `));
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
  await tab.download("P", "window.pb.gz");
  // A long run has joined some intervals by now, and the window takes those whole.
  const inUrl = new URLSearchParams(new URL(page.url()).hash.slice(1));
  await tab.download("s", "window.html");
  await page.reload();
  await tab.shows("#status", /^live$/);
  assert((await agree()) >= inWindow);
  assert.equal(await page.inputValue("#search"), "out");
  await page.click("#whole");
  const whole = await total();
  assert(inWindow > 0 && inWindow < whole / 2);

  await tab.press("r");
  await updates();
  await tab.press("p");
  const held = await agree();
  await updates();
  process.kill(Number(pid), "SIGINT");
  await tab.shows("#status", /^paused; the run has ended$/);
  assert.deepEqual(tab.requests.filter((it) => !it.startsWith(url)), []);
  assert(await tab.asksToStay());
  assert.match(await tab.download("P"), /-to-.*\.pb\.gz$/);
  assert(await tab.asksToStay());
  await tab.download("s", "downloaded.html");
  await tab.press("p");
  await tab.shows("#status", /^ended$/);
  const sinceReset = await agree();
  await tab.press("R");
  const last = await total();
  assert(sinceReset > held && sinceReset <= last - whole);
  assert(!(await tab.asksToStay()));

  await tab.open("downloaded.html");
  assert((await agree()) >= sinceReset);
  await tab.press("R");
  assert.equal(await total(), last);
  await tab.open("window.html");
  assert((await agree()) >= inWindow);
  await tab.open("run.html", `#${inUrl}`);
  assert((await agree()) >= inWindow && (await total()) < last / 2);
  await tab.open("run.html");
  assert.equal(await total(), last);
  console.log(`${inWindow} ${last}`);
});
