// Opens what the guest test `page::` saved, and holds it to the test driver's own count and source.
// Arguments: kflame, and the folder of the driver's source.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { whileServed, withTab } from "./chromium.js";

const [kflame, driver] = process.argv.slice(2);
/** @type {{calls: number, chain: string}} */
const { calls, chain } = JSON.parse(readFileSync("truth.json", "utf8"));
const boxes = chain.split(";").map((name) => `${name} [kflame_test] ${calls}`);
const folded = (/** @type {string} */ file) => execFileSync(kflame, ["view", file], { encoding: "utf8", stdio: "pipe" });

await withTab(async (tab) => {
  const { page } = tab;
  await tab.open("run.html");
  await tab.shows("#caption", new RegExp(`^${calls} hits in `));
  assert.equal(await tab.text("#losses"), "");
  assert.deepEqual(await tab.walk(...boxes.map(() => "j")), [...boxes].reverse());
  const download = await tab.download("P", "downloaded.pb.gz");
  assert.equal(folded(download), folded("run.pb.gz"));

  assert.equal(await tab.search("kft_*_middle"), "1 match, 100.0% of all");
  await tab.press("n", "b");
  assert.deepEqual(await tab.walk("k", "k", "j", "j", "j", "j"), [1, 0, 1, 2, 3, 4].map((at) => boxes[at]));

  await whileServed(kflame, ["run.pb.gz", "--source-tree", driver], async (url) => {
    await page.goto(url);
    await tab.shows("#status", /^served$/);
    await tab.search("kft_chain_middle");
    await tab.press("n", "a");
    await tab.shows("#source-rows .hottest", /^\s*100.0%\s+\d+\s.*kft_chain_inner\(/);
  });
});
