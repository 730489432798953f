// measure.js PAGE: its size, and how long it takes to open and to zoom.

import { statSync } from "node:fs";
import { drawn, launch, open } from "./browser.js";

const [file] = process.argv.slice(2);
const browser = await launch();
const session = await browser.newBrowserCDPSession();
/** Of all the browser's processes. A busy machine changes this less than it does the clock. */
async function cpuSeconds() {
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  return processInfo.reduce((sum, { cpuTime }) => sum + cpuTime, 0);
}
const idle = await cpuSeconds();
const { page, trouble } = await open(browser, file);
const now = () => page.evaluate(() => performance.now());
const opened = await now();
const cpu = (await cpuSeconds()) - idle;
const before = await now();
await page.keyboard.press("+");
await drawn(page);
const zoomed = (await now()) - before;
const { size } = statSync(file);
console.log(await page.locator("#thinned").textContent());
console.log(
  `${(size / 1e6).toFixed(1)} MB; drawn ${opened.toFixed(0)} ms after opening, for ${cpu.toFixed(1)} s of CPU time; a zoom takes ${zoomed.toFixed(0)} ms`,
);
await browser.close();
if (trouble.length || size >= 20e6) throw new Error(`too large, or in trouble: ${trouble}`);
