// The theme, and which process or file has which colour.

import { calls, requests } from "./data.js";
import { update, view } from "./state.js";

/** @import { Item } from "./data.js" */

/** The colour of all that has none of its own. */
export const REST = 6;

/** The style sheet's colours, for canvases. */
export const ink = { text: "", muted: "", rule: "", wash: "", alert: "", series: [""], heat: [""] };

/** @param {boolean} isDark */
export function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  const style = getComputedStyle(document.documentElement);
  const read = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
  for (const name of /** @type {const} */ (["text", "muted", "rule", "wash", "alert"])) {
    ink[name] = read(name);
  }
  ink.series = Array.from({ length: REST + 1 }, (_, index) => read(`c${index}`));
  ink.heat = read("heat").split(/,\s*/);
  update({});
}

/**
 * Gives colours to the names with the most calls, requests, bytes and time. Where there are too
 * many, those that `coarsen` makes alike share one.
 * @param {"task" | "file"} key
 * @param {(name: string) => string} coarsen
 */
function rank(key, coarsen) {
  /** @type {Map<string, number>} */
  const weights = new Map();
  /** @type {((item: Item) => number)[]} */
  const measures = [() => 1, (item) => item.bytes ?? 0, (item) => item.end - item.start];
  for (const items of /** @type {Item[][]} */ ([calls, requests])) {
    for (const measure of measures) {
      const whole = items.reduce((sum, item) => sum + measure(item), 0) || 1;
      for (const item of items) {
        const name = item[key];
        if (name !== null) weights.set(name, (weights.get(name) ?? 0) + measure(item) / whole);
      }
    }
  }
  const labelOf = weights.size > REST ? coarsen : String;
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const [name, weight] of weights) {
    sums.set(labelOf(name), (sums.get(labelOf(name)) ?? 0) + weight);
  }
  const labels = [...sums]
    .sort((a, b) => b[1] - a[1])
    .slice(0, REST)
    .map(([label]) => label);
  const colours = [...weights.keys()].map((name) => {
    const colour = labels.indexOf(labelOf(name));
    return /** @type {const} */ ([name, colour < 0 ? REST : colour]);
  });
  return {
    labels,
    colours: new Map(/** @type {(readonly [string | null, number])[]} */ (colours)),
  };
}

export const groups = {
  task: rank("task", (name) => name.replace(/\[\d+\]$/, "")),
  file: rank("file", String),
};

/**
 * @param {Item} item
 * @param {"task" | "file"} [key]
 */
export const colourOf = (item, key = view.colourBy) => groups[key].colours.get(item[key]) ?? REST;

/** @param {Item} item */
export const isShown = (item) => view.only === null || colourOf(item) === view.only;
