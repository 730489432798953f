// measure.js PAGE: its size, and how long it takes to open and to zoom.

import { statSync } from "node:fs";
import { drawn, launch, open } from "./browser.js";

const [file] = process.argv.slice(2);
const browser = await launch();
let session;
const { page, trouble } = await open(browser, file, {}, async (blank) => {
  session = await blank.context().newCDPSession(blank);
  await session.send("Performance.enable");
});

/** Seconds by the clock, and of the page's thread on a CPU, which a busy machine changes less. */
async function times() {
  const clock = await page.evaluate(() => performance.now() / 1000);
  const { metrics } = await session.send("Performance.getMetrics");
  return [clock, metrics.find(({ name }) => name === "ThreadTime").value];
}

const opened = await times();
await page.keyboard.press("+");
await drawn(page);
const zoomed = (await times()).map((time, at) => time - opened[at]);
const show = ([clock, cpu]) =>
  `${clock.toFixed(2)} s, with its thread on a CPU for ${cpu.toFixed(2)} s`;
const { size } = statSync(file);
console.log(await page.locator("#thinned").textContent());
console.log(
  `Size: ${(size / 1e6).toFixed(1)} MB\nOpening: ${show(opened)}\nA zoom: ${show(zoomed)}`,
);
await browser.close();
if (trouble.length || size >= 20e6) throw new Error(`too large, or in trouble: ${trouble}`);
