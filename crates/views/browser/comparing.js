// Reads the comparisons that crates/kflame/tests/run_loop/browser.rs saves: `work` went from 40
// calls to 100, and `old` from 10 to none.

import assert from "node:assert/strict";
import { withTab } from "./chromium.js";

await withTab(async (tab) => {
  const { page } = tab;
  await tab.open("measured.html");
  await tab.shows("#caption", /^as measured/);
  assert.deepEqual(await tab.rows(), [
    ["+60", "+150%", "+60", "+150%", "work"],
    ["0", "same", "+50", "+100%", "main"],
    ["-10", "gone", "-10", "gone", "old"],
  ]);
  assert.equal(await page.getAttribute("#by-total", "aria-pressed"), "true");
  assert.equal(await tab.search("old"), "only in calls before: n goes there");
  await page.click("#rows tr:has-text('old')");
  await tab.shows("#details", /^old\s*gone: 10 → 0 · 20.0% of all before/);
  assert.doesNotMatch(await tab.text("body"), /scaled/);

  await tab.open("scaled.html");
  await tab.download("P", "scaled.pb.gz");
  for (const share of ["100.0% of all after", "80.0% of all before"]) {
    for (const place of ["#caption", "#scaled"]) await tab.shows(place, /before is scaled by 2\.0/);
    await tab.hover(2, 0.9);
    const lines = (await tab.text("#tooltip")).split(/\n+/);
    assert.deepEqual(lines, ["work", "+25%: 80 (scaled) → 100", share, "self 80 (scaled) → 100"]);
    assert.deepEqual((await tab.rows()).find((it) => it[4] === "work"), ["+20", "+25%", "+20", "+25%", "work"]);
    await tab.press("m");
  }
});
