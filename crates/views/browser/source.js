// Opens the source of `walk`. Arguments: kflame, and the terminal's figures for its lines as JSON.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { whileServed, withTab } from "./chromium.js";

const [kflame, json] = process.argv.slice(2);
const { files, unplaced, function: whole } = JSON.parse(json);
const percent = (/** @type {number} */ hits) => (hits ? `${(Math.floor((1000 * hits) / whole.total) / 10).toFixed(1)}%` : "");
const expected = [...Object.entries(files[0].lines), ["", unplaced]].map(([line, { own, total }]) => [percent(own), percent(total), line]);
assert.deepEqual(expected, [["15.3%", "15.3%", "30"], ["", "76.9%", "32"], ["", "46.1%", "34"], ["7.6%", "7.6%", ""]]);

await withTab(async (tab) => {
  const { page } = tab;
  const rows = () => page.locator("#source-rows tr:has(td)").evaluateAll((all) => all.map((row) => [...row.children].map((it) => it.textContent)));
  const hasShares = async () => assert.deepEqual((await rows()).filter((it) => it[1]).map((it) => it.slice(0, 3)), expected);
  const openSource = async () => {
    await tab.search("walk");
    await tab.press("n", "a");
    await hasShares();
  };

  await whileServed(kflame, ["walks.pb.gz", "--source-tree", "tree"], async (url) => {
    await page.goto(url);
    await tab.shows("#status", /^served$/);
    await openSource();
    await tab.shows("#source-rows .hottest", /step\(<b>32\);/);
    await hasShares();
    assert.deepEqual((await rows())[0], ["", "", "10", "        step(<b>10);"]);
    assert.equal((await rows()).at(-2)?.[2], "54");
    await tab.download("s", "mailed.html");
    await tab.press("j");
    await tab.shows("#source-note", /no source lines.*--vmlinux/);
    for (const path of ["9999", "-1", "0", "src/walk.c"]) assert.equal((await fetch(`${url}source/${path}`)).status, 404, path);
    assert(!(await tab.asksToStay()));
  });

  await whileServed(kflame, ["walks.pb.gz"], async (url) => {
    await page.goto(url);
    await tab.shows("#status", /^served$/);
    await openSource();
    await tab.shows("#source-rows th", /^src\/walk.c\s+The file was not found: --source-tree/);
  });

  for (const file of ["walks.html", "mailed.html"]) {
    const html = readFileSync(file, "utf8");
    const data = Buffer.from(/<script id="data"[^>]*>([^<]+)/.exec(html)?.[1] ?? "", "base64");
    assert(data.includes("src/walk.c") && !data.includes("step(") && !html.includes("step("), file);
    await tab.open(file);
    if (file === "walks.html") await openSource();
    await hasShares();
    await tab.shows("#source-rows th", /holds no source text/);
    assert.equal(tab.requests.length, 1);
  }
});
