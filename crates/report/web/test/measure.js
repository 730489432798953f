// measure.js PAGE: its size, and how long it takes to open and to zoom.

import { statSync } from "node:fs";
import { drawn, launch, open } from "./browser.js";

const [file] = process.argv.slice(2);
const browser = await launch();
const { page, trouble } = await open(browser, file);
const now = () => page.evaluate(() => performance.now());
const opened = await now();
await page.keyboard.press("+");
await drawn(page);
const zoomed = (await now()) - opened;
const { size } = statSync(file);
console.log(await page.locator("#thinned").textContent());
console.log(
  `${(size / 1e6).toFixed(1)} MB; drawn ${opened.toFixed(0)} ms after opening; a zoom takes ${zoomed.toFixed(0)} ms`,
);
await browser.close();
if (trouble.length || size >= 20e6) throw new Error(`too large, or in trouble: ${trouble}`);
