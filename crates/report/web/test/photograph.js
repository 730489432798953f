// photograph.js PAGE PNG: the top of a report, down to its disk offsets.

import { launch, open } from "./browser.js";

const [file, path] = process.argv.slice(2);
const browser = await launch();
const { page } = await open(browser, file);
const { y, height } = await page.locator("#disk-offset").boundingBox();
await page.screenshot({
  path,
  fullPage: true,
  clip: { x: 0, y: 0, width: 1280, height: y + height + 4 },
});
await browser.close();
