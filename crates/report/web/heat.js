// Latency against time, darker or brighter where more I/Os took that long.

import { ink } from "./colours.js";
import { KINDS, plots } from "./data.js";
import { chooser, el } from "./dom.js";
import { timePlot } from "./plot.js";
import { isOnDisk, update } from "./state.js";
import { counted, multiples, showCount, showMoment, showTime } from "./units.js";

/** @import { Frame, Probe } from "./plot.js" */

const BUCKETS = 256;

/** @param {number} bucket */
const latencyOf = (bucket) => 2 ** (bucket / plots.bucketsPerOctave);

/**
 * The buckets of round latencies.
 * @param {number} low
 * @param {number} high
 */
function roundBuckets(low, high) {
  const factors = latencyOf(high) / latencyOf(low) > 200 ? [1] : [1, 2, 5];
  return multiples(1, 0, 19)
    .flatMap((power) =>
      factors.map((factor) => Math.log2(factor * 10 ** power) * plots.bucketsPerOctave),
    )
    .filter((bucket) => bucket >= low && bucket <= high);
}

export function heatMap() {
  const sources = [
    { label: "requests, in the device", noun: "request", grid: plots.deviceLatency },
    { label: "calls", noun: "call", grid: plots.callLatency },
  ].filter(({ grid }) => grid.cells.length);
  if (!sources.length) return null;
  let [source] = sources;
  let kind = "";
  const most = el("span", "");
  const ramp = el("span", "swatch ramp");
  ramp.style.background = "linear-gradient(to right, var(--heat))";

  /**
   * @param {Frame} frame
   * @returns {Probe}
   */
  function draw(frame) {
    const { grid, noun } = source;
    const columns = frame.columns(grid, 4);
    const wanted = plots.lanes.map(
      (lane) => (!lane.disk || isOnDisk(lane)) && (!kind || lane.kind === kind),
    );
    const counts = new Float64Array(columns.count * BUCKETS);
    let [low, high, peak] = [BUCKETS, 0, 2];
    for (const [column, lane, count, bucket] of grid.cells) {
      const at = columns.at(column * grid.width);
      if (!wanted[lane] || at < 0 || at >= columns.count) continue;
      counts[at * BUCKETS + bucket] += count;
      [low, high] = [Math.min(low, bucket - 2), Math.max(high, bucket + 3)];
      peak = Math.max(peak, counts[at * BUCKETS + bucket]);
    }
    most.textContent = `${showCount(peak)} in ${showTime(columns.width)}`;
    if (low > high) return frame.empty();
    const y = frame.valueAxis(low, high, roundBuckets(low, high), (it) =>
      showTime(Math.round(latencyOf(it))),
    );
    counts.forEach((count, index) => {
      if (!count) return;
      const [start, bucket] = [columns.startOf(Math.floor(index / BUCKETS)), index % BUCKETS];
      const [left, top] = [Math.round(frame.x(start)), Math.round(y(bucket + 1))];
      const width = Math.round(frame.x(start + columns.width)) - left;
      frame.pen.fillStyle =
        ink.heat[Math.round(((ink.heat.length - 1) * Math.log(count)) / Math.log(peak))];
      frame.pen.fillRect(left, top, width, Math.max(2, Math.round(y(bucket)) - top));
    });
    return (x, pointerY) => {
      const at = columns.at(frame.timeAt(x));
      const bucket = low + Math.floor((y(low) - pointerY) / (y(low) - y(low + 1)));
      const count = bucket >= 0 && counts[at * BUCKETS + bucket];
      if (!count) return undefined;
      const took = `${showTime(latencyOf(bucket))} to ${showTime(latencyOf(bucket + 1))}`;
      const when = `${showTime(columns.width)} from ${showMoment(columns.startOf(at), columns.width)}`;
      return { text: `${counted(count, noun)} took ${took}\nended in the ${when}` };
    };
  }

  const caption = [
    chooser(
      "of",
      sources.map(({ label }) => label),
      (index) => {
        source = sources[index];
        update({});
      },
    ),
    chooser("kind", ["all", "read", "write", "sync or flush", "other"], (index) => {
      kind = KINDS[index - 1] ?? "";
      update({});
    }),
    el("span", "muted", "1", ramp, most),
  ];
  return timePlot({ id: "heat", title: "Latency", caption, height: 150, draw });
}
