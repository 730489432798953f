// What has no time axis: the histograms of size and alignment, and the flame graph.

import { flame, KINDS, plots } from "./data.js";
import { bar, button, byId, chooser, el, showTooltip, swatch } from "./dom.js";
import { isOnDisk, onChangeOf, view } from "./state.js";
import { counted, multiples, showBytes, showCount, showShare, showTime } from "./units.js";

/**
 * @import { Flame, Lane } from "./data.js"
 * @typedef {{name: string, colour: number, weights: number[], parent: StackFrame | null,
 *   children: Map<number, StackFrame>}} StackFrame
 */

const MEASURES = ["time in requests", "requests", "bytes"];
const FRAME_HEIGHT = 18;
/** Of the graph's width. Narrower frames appear on zooming in. */
const THINNEST_FRAME = 0.002;

/**
 * @param {string} title
 * @param {number[][]} counts
 * @param {(lane: Lane) => boolean} isWanted
 * @param {(low: number) => string} label
 */
function histogram(title, counts, isWanted, label) {
  /** @type {Map<number, number[]>} */
  const powers = new Map();
  for (const [lane, power, count] of counts.filter(([lane]) => isWanted(plots.lanes[lane]))) {
    const both = powers.get(power) ?? [0, 0];
    both[KINDS.indexOf(plots.lanes[lane].kind)] += count;
    powers.set(power, both);
  }
  if (!powers.size) return null;
  const most = Math.max(...[...powers.values()].map(([reads, writes]) => reads + writes));
  const lines = multiples(1, Math.min(...powers.keys()), Math.max(...powers.keys())).map(
    (power) => {
      const both = powers.get(power) ?? [0, 0];
      const parts = both.map((value, colour) => ({
        value,
        colour,
        title: counted(value, KINDS[colour]),
      }));
      const cells = [label(2 ** power), bar(parts, most), showCount(both[0] + both[1])];
      return el("tr", "", ...cells.map((cell) => el("td", "", cell)));
    },
  );
  return el("div", "histogram", el("h3", "", title), el("table", "", ...lines));
}

/** @param {number} low */
const sizeRange = (low) => `[${showBytes(low)}, ${showBytes(2 * low)})`;

export function showHistograms() {
  const content = el("div", "pair");
  const legend = el("div", "legend", swatch(0, "reads"), swatch(1, "writes"));
  byId("histograms").append(legend, content);
  byId("histograms").hidden = !plots.sizes.length;
  onChangeOf("disk", () => {
    const where = view.disk === null ? "" : ` on ${view.disk}`;
    const all = [
      histogram("Size of calls", plots.sizes, (lane) => lane.disk === null, sizeRange),
      histogram(`Size of requests${where}`, plots.sizes, isOnDisk, sizeRange),
      histogram(`Alignment of requests${where}`, plots.alignments, isOnDisk, showBytes),
    ];
    content.replaceChildren(...all.flatMap((one) => one ?? []));
  });
}

/** @param {Flame} recorded */
function stackTree({ names, stacks }) {
  /** @type {StackFrame} */
  const root = { name: "all", colour: 6, weights: [0, 0, 0], parent: null, children: new Map() };
  for (const [weights, program, user, kernel] of stacks) {
    const path = [
      [program, 2],
      ...user.map((name) => [name, 0]),
      ...kernel.map((name) => [name, 1]),
    ];
    let frame = root;
    for (const [name, colour] of path) {
      const child = frame.children.get(name) ?? {
        name: names[name],
        colour,
        weights: [0, 0, 0],
        parent: frame,
        children: new Map(),
      };
      frame.children.set(name, child);
      frame = child;
    }
    for (let /** @type {StackFrame | null} */ outer = frame; outer; outer = outer.parent) {
      outer.weights = outer.weights.map((sum, at) => sum + weights[at]);
    }
  }
  return root;
}

export function showFlame() {
  byId("flame").hidden = !flame;
  if (!flame) return;
  const root = stackTree(flame);
  const graph = Object.assign(el("div", ""), { id: "frames" });
  // A trace may lack latencies.
  const measures = [0, 1, 2].filter((at) => root.weights[at] > 0);
  let [focus, measure] = [root, measures[0]];

  function paint() {
    graph.replaceChildren();
    let deepest = 0;
    /** @type {(frame: StackFrame, depth: number, left: number, width: number) => void} */
    const place = (frame, depth, left, width) => {
      const zoom = () => {
        focus = frame;
        paint();
      };
      const box = button("", zoom, frame.name);
      box.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${depth * FRAME_HEIGHT}px;--tint:var(--c${frame.colour})`;
      const [time, count, bytes] = frame.weights;
      const share = showShare(frame.weights[measure], root.weights[measure]);
      const text = `${frame.name}\n${share}: ${showTime(time)}, ${counted(count, "request")}, ${showBytes(bytes)}`;
      box.onpointermove = (event) => showTooltip(event, text);
      graph.append(box);
      deepest = Math.max(deepest, depth);
    };
    /** @type {(frame: StackFrame, depth: number, left: number) => void} */
    const descend = (frame, depth, left) => {
      let x = left;
      for (const child of [...frame.children.values()].sort(
        (a, b) => b.weights[measure] - a.weights[measure],
      )) {
        const width = child.weights[measure] / focus.weights[measure];
        if (!(width >= THINNEST_FRAME)) break;
        place(child, depth, x, width);
        descend(child, depth + 1, x);
        x += width;
      }
    };
    const ancestors = [focus];
    while (ancestors[0].parent) ancestors.unshift(ancestors[0].parent);
    for (const [depth, frame] of ancestors.entries()) place(frame, depth, 0, 1);
    descend(focus, ancestors.length, 0);
    graph.style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  }

  graph.onpointerleave = (event) => showTooltip(event);
  const width = chooser(
    "Width is",
    measures.map((at) => MEASURES[at]),
    (index) => {
      measure = measures[index];
      paint();
    },
  );
  const hint = el("span", "muted", "Click a frame to zoom in, or one above it to zoom out");
  const legend = el(
    "div",
    "legend",
    width,
    swatch(2, "program"),
    swatch(0, "user"),
    swatch(1, "kernel"),
    hint,
  );
  byId("flame").append(legend, graph);
  paint();
}
