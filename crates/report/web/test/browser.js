// Headless Chromium, for the tests and the scripts beside them.

import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../../../..", import.meta.url));
const BUILT = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug");
export const IOTRAIL = join(BUILT, "iotrail");
export const GENERATE = join(BUILT, "examples/generate");

/** The one that CHROMIUM names, or else the first on the path. */
export function launch() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const paths = process.env.PATH.split(delimiter).flatMap((folder) =>
    names.map((name) => join(folder, name)),
  );
  const executablePath = process.env.CHROMIUM ?? paths.find(existsSync);
  if (!executablePath)
    throw new Error("no Chromium on the path; run scripts/setup, or set CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Waits until what was asked for has been drawn. */
export const drawn = (page) =>
  page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
  );

/** Opens a file. `trouble` gathers console messages, exceptions, dialogs and requests for anything else. */
export async function open(browser, file, options = {}, prepare = async () => {}) {
  const page = await browser.newPage({
    viewport: { width: 1280, height: 900 },
    offline: true,
    ...options,
  });
  const url = pathToFileURL(resolve(file)).href;
  const trouble = [];
  page.on(
    "console",
    (message) => ["error", "warning"].includes(message.type()) && trouble.push(message.text()),
  );
  page.on("pageerror", (error) => trouble.push(error.stack));
  page.on("request", (request) => request.url() !== url && trouble.push(request.url()));
  page.on("dialog", (dialog) => trouble.push(dialog.message()) && dialog.dismiss());
  await prepare(page);
  await page.goto(url);
  await drawn(page);
  return { page, trouble };
}
