// Explores the pages that crates/kflame/tests/run_loop/browser.rs saves.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { withTab } from "./chromium.js";

await withTab(async (tab) => {
  const { page } = tab;
  await tab.open("after.html");
  await tab.shows("#legend", /driver.*kernel/s);
  await tab.shows("#losses", /^7 /);
  const [[kernelRed, , kernelBlue], [driverRed, , driverBlue]] = [await tab.hover(1, 0.5), await tab.hover(2, 0.2)];
  assert(kernelRed > kernelBlue && driverBlue > driverRed);
  await tab.shows("#tooltip", /^read \[disk\]\s+60 hits\s+60.0% of all\s+self 20 /);
  await tab.click(1, 0.2);
  await tab.hover(2, 0.2);
  await tab.shows("#tooltip", /66.6% of zoom/);
  await tab.press("g");
  await tab.hover(1, 0.05);
  await tab.shows("#tooltip", /^\[stack cut\]\s+10 hits/);
  await tab.press("G");
  await tab.shows("#details", /^read \[disk\]\s*40 hits/);

  // Recursion counts once.
  for (const [query, matched] of [["[disk]", "60.0%"], ["^(wr|de)", "40.0%"], ["READ", "no match"], ["(", "not a"]]) {
    await page.fill("#search", query);
    assert((await tab.text("#matched")).includes(matched), query);
  }
  await tab.press("Escape", "t");
  assert.deepEqual((await tab.rows())[0], ["60", "60.0%", "60", "60.0%", "read [disk]"]);
  await page.click("#by-total");
  assert.deepEqual((await tab.rows())[0], ["0", "0.0%", "90", "90.0%", "main"]);
  await page.click("#rows tr:has-text('read')");
  await tab.shows("#matched", /^1 of 1, 60.0% of all$/);
  await tab.press("Escape", "f");
  await tab.hover(2, 0.05);
  await tab.shows("#tooltip", /^\[stack cut\]/);
  await tab.download("S", "downloaded.folded");
  await tab.press("m");
  await tab.shows("#figures", /^10.0 s time/);
  await tab.press("?");
  assert(await page.isVisible("#keys"));

  await tab.open("diff.html");
  const [grew, shrank] = [await tab.hover(2, 0.3), await tab.hover(2, 0.9)];
  assert(grew[0] > grew[2] && shrank[2] > shrank[0]);
  await tab.shows("#tooltip", /^write\s+-50%: 60 \(scaled\) → 30/);
  assert.deepEqual((await tab.rows()).slice(0, 2), [
    ["+40", "+200%", "+40", "+200%", "read [disk]"],
    ["-30", "-50%", "-30", "-50%", "write"],
  ]);

  const name = String.raw`</script><img src=x onerror="alert('&amp;')">{data}\x1b[2J\x00`;
  for (const file of ["hostile.html", "again.html"]) {
    await tab.open(file);
    // The second page keeps the table and the zoom of the first.
    if (file !== "again.html") await tab.press("t");
    await tab.click(1, 0.5);
    for (const place of ["#title", "#selected", "#tooltip b", "#rows td:last-child"]) {
      assert.equal(await tab.text(place), name, place);
    }
    await tab.press("b", "a");
    assert.equal(await tab.text("#source-title"), name);
    assert((await tab.text("#caption")).includes(name));
    await tab.press("b", "t");
    assert.equal(await page.locator("img").count(), 0);
    assert.deepEqual(tab.requests, [pathToFileURL(file).href]);
    if (file !== "again.html") await tab.download("s", "again.html");
  }
  await tab.download("S", "hostile.folded");
  assert(readFileSync("hostile.folded", "utf8").includes(name.replace(";", String.raw`\x3b`)));

  await tab.open("empty.html");
  await tab.press("t", "f", "m", "G", "k", "j", "l", "n", "Enter", "b", "a", "a");
  await tab.download("P");
  await tab.shows("#empty", /^No time$/);
});
