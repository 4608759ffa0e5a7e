// Finds its way around walks.html, which crates/kflame/tests/run_loop/browser.rs saves.

import assert from "node:assert/strict";
import { withTab } from "./chromium.js";

await withTab(async (tab) => {
  const { page } = tab;
  await tab.open("walks.html");
  assert.equal(await tab.download("P"), "walk-open-on-6.12.pb.gz");
  assert.equal(await tab.download("S"), "walk-open-on-6.12.folded");

  // Search.
  await tab.press("Control+f", "w", "a", "l", "k", "Enter");
  await tab.shows("#matched", /^3 matches, 65.0% of all$/);
  assert.deepEqual(await tab.walk("N", "N"), ["walk 5,000", "walk 30,000"]);
  await tab.shows("#matched", /^2 of 3, /);
  await tab.press("g");
  const queries = {
    "*_[ab]": "2 matches", "rare_[!a]": "2 matches", "r???": "1 match, 30.0%", "*l": "1 match, 20.0%", "p*e*k": "1 match, 20.0%",
    "rare.*": "3 matches", "*x": "no match", "[z-a]*": "no match", [`${"*?".repeat(200)}x`]: "no match",
  };
  for (const [query, said] of Object.entries(queries)) assert((await tab.search(query)).startsWith(said), query);
  await tab.click(2, 0.2);
  assert.equal(await tab.text("#selected"), "idle");
  assert.equal(await tab.search("poll"), "1 match, 20.0% of all, outside the zoom: n goes there");
  assert.deepEqual(await tab.walk("n"), ["poll+0x1c 20,000"]);
  await tab.shows("#matched", /^1 of 1, 20.0% of all$/);

  // Boxes too narrow to draw, by keys and by mouse.
  await tab.open("walks.html");
  await tab.press("k", "k");
  assert.deepEqual(await tab.walk("l", "l", "l", "l", "l"), ["open 30,000", "stat 30,000", "rare_b 3", "rare_c 2", "rare_a 1"]);
  await tab.click(2, 0.998);
  assert.deepEqual(await page.locator("#narrow b").allInnerTexts(), ["rare_b", "rare_c", "rare_a"]);
  await page.click("#narrow button:has-text('rare_c')");
  await tab.shows("#details", /^rare_c\s*2 hits.*100.0% of zoom/);

  // Keys after the menu, whether or not it changed anything.
  await tab.press("g");
  await page.focus("#metric");
  await page.selectOption("#metric", "time");
  assert.deepEqual(await tab.walk("ArrowUp"), ["main 9,500"]);
  await page.click("#metric");
  await tab.press("Escape");
  assert.deepEqual(await tab.walk("ArrowUp"), ["idle 3,499"]);

  // The merged view. Each stack counts once.
  await tab.open("walks.html");
  await tab.search("walk");
  await tab.press("n", "b");
  await tab.shows("#details", /^walk\s*65,000 hits · 65.0% of all · self 15,000 /);
  assert.deepEqual(await tab.walk("j", "h", "j", "k", "k"), [
    "read [disk] 30,000", "peek (inlined) 20,000", "poll+0x1c 20,000", "peek (inlined) 20,000", "walk 65,000",
  ]);
  assert.deepEqual(await tab.walk("k", "h", "k", "j", "l", "l", "k", "k", "k"), [
    "open 30,000", "deep 5,000", "[stack cut] 5,000", "deep 5,000", "open 30,000", "walk 30,000", "walk 30,000", "stat 30,000", "main 30,000",
  ]);
  await tab.press("Enter");
  await page.reload();
  await tab.shows("#caption", /walk merged/);
  assert.match(page.url(), /merged=walk&zoom-callers=walk&zoom-callers=walk&zoom-callers=stat&zoom-callers=main&/);
  await tab.press("Escape", "Escape", "Escape");
  assert.doesNotMatch(await tab.text("#caption"), /merged/);

  // The URL, Back, and a page that is saved from this one.
  await tab.open("walks.html");
  await tab.press("m", "f");
  await tab.search("stat");
  await tab.press("j", "l", "l", "Enter", "j", "Enter");
  const zoomed = /^walk\s*3,000 s time · 30.0% of all · 100.0% of zoom/;
  const isKept = async () => {
    await tab.shows("#details", zoomed);
    assert.deepEqual([await tab.text("#flip"), await page.inputValue("#search")], ["Callers", "stat"]);
  };
  await isKept();
  await page.goBack();
  await tab.shows("#details", /^read .*100.0% of zoom/);
  await page.goBack();
  await tab.shows("#details", /^all/);
  await page.goForward();
  await page.goForward();
  await isKept();
  await tab.open("walks.html", new URL(page.url()).hash);
  await isKept();
  await tab.open(await tab.download("s"));
  assert(page.url().endsWith("/walk-open-on-6.12.html"));
  await isKept();
  await tab.open("walks.html", "#metric=%&zoom=main&zoom=nothing&merged=nothing&window=9-x&panel=x&source=x");
  await tab.shows("#details", /^main\s*95,000 hits/);

  // On a small screen, the table still has its names.
  await tab.press("t");
  for (const width of [1001, 799, 600]) {
    await page.setViewportSize({ width, height: 800 });
    const name = await page.locator("#rows td:last-child").first().boundingBox();
    assert(name && name.width > 150 && name.x + name.width <= width, `${width}`);
  }
});
