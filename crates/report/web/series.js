// Throughput, IOPS and queue depth, for each kind of request.

import { ink } from "./colours.js";
import { about, KINDS, plots } from "./data.js";
import { el, swatch } from "./dom.js";
import { timePlot } from "./plot.js";
import { isOnDisk } from "./state.js";
import {
  binaryStep,
  multiples,
  roundStep,
  showBytes,
  showMoment,
  showRough,
  showTime,
} from "./units.js";

/**
 * @import { Grid } from "./data.js"
 * @import { Frame, Probe } from "./plot.js"
 * @typedef {ReturnType<Frame["columns"]>} Columns
 * @typedef {(columns: Columns, cells: number[][]) => Float64Array} Summer
 *   makes what each column in view adds up to, which is then divided by its length in nanoseconds
 */

const REQUEST_KINDS = ["read", "write", "flush", "other"];

/**
 * @param {number} field of a cell
 * @returns {Summer}
 */
const perSecond = (field) => (columns, cells) => {
  const sums = new Float64Array(columns.count);
  for (const cell of cells) {
    const at = columns.at(cell[0] * plots.traffic.width);
    if (at >= 0 && at < columns.count) sums[at] += cell[field] * 1e9;
  }
  return sums;
};

/** @type {Summer} */
function timeInFlight(columns, cells) {
  const { width } = plots.depth;
  const [areas, changes] = [new Float64Array(columns.count), new Float64Array(columns.count)];
  let depth = 0;
  for (const [column, , change, area] of cells) {
    const at = columns.at(column * width);
    if (at < 0) depth += change;
    else if (at < columns.count) {
      areas[at] += area + change * (columns.startOf(at + 1) - (column + 1) * width);
      changes[at] += change;
    }
  }
  return areas.map((area, at) => {
    depth += changes[at - 1] ?? 0;
    return area + depth * columns.width;
  });
}

/**
 * The first and last columns may reach beyond the trace. If only a sliver of the last is inside, one
 * request would make a spike of it, so it is averaged with the one before.
 * @param {Columns} columns
 * @param {Float64Array} sums
 */
function perNanosecond(columns, sums) {
  const traced = (/** @type {number} */ at) =>
    Math.min(columns.startOf(at + 1), about.end) - Math.max(columns.startOf(at), about.start);
  const means = Array.from(sums, (sum, at) => sum / Math.max(1, traced(at)));
  const last = means.length - 1;
  if (last > 0 && traced(last) < columns.width / 2) {
    means.fill((sums[last - 1] + sums[last]) / (traced(last - 1) + traced(last)), last - 1);
  }
  return means;
}

/**
 * @param {Frame} frame
 * @param {Columns} columns
 * @param {number[]} heights
 * @param {string} colour
 */
function paintSteps(frame, columns, heights, colour) {
  const { pen } = frame;
  pen.beginPath();
  pen.moveTo(frame.x(columns.startOf(0)), frame.bottom);
  heights.forEach((y, at) => {
    pen.lineTo(frame.x(columns.startOf(at)), y);
    pen.lineTo(frame.x(columns.startOf(at + 1)), y);
  });
  pen.lineTo(frame.x(columns.startOf(heights.length)), frame.bottom);
  Object.assign(pen, {
    fillStyle: colour,
    strokeStyle: colour,
    lineWidth: 1.25,
    globalAlpha: 0.14,
  });
  pen.fill();
  pen.globalAlpha = 1;
  pen.stroke();
}

/**
 * @param {object} series
 * @param {string} series.id
 * @param {string} series.title
 * @param {string} series.note
 * @param {Grid} series.grid
 * @param {Summer} series.sum
 * @param {(least: number) => number} series.step
 * @param {(value: number) => string} series.show
 */
function seriesPlot({ id, title, note, grid, sum, step, show }) {
  // A trace of one instant has no rates.
  if (!grid.cells.length || about.end - about.start < grid.width) return null;
  const cellsByKind = KINDS.map((kind) =>
    grid.cells.filter((cell) => plots.lanes[cell[1]].kind === kind),
  );
  const legend = el("span", "legend");
  /**
   * @param {Frame} frame
   * @returns {Probe}
   */
  function draw(frame) {
    const columns = frame.columns(grid, 4);
    const wanted = plots.lanes.map(isOnDisk);
    const lines = cellsByKind
      .map((cells, kind) => {
        const sums = sum(
          columns,
          cells.filter((cell) => wanted[cell[1]]),
        );
        return { kind, values: perNanosecond(columns, sums) };
      })
      .filter(({ values }) => values.some((value) => value > 0));
    legend.replaceChildren(...lines.map(({ kind }) => swatch(kind, REQUEST_KINDS[kind])));
    if (!lines.length) return frame.empty();
    const high = 1.05 * Math.max(...lines.flatMap(({ values }) => values));
    const y = frame.valueAxis(0, high, multiples(step(high / 4), 0, high), show);
    for (const { kind, values } of lines)
      paintSteps(frame, columns, values.map(y), ink.series[kind]);
    return (x) => {
      const at = Math.min(columns.at(frame.timeAt(x)), columns.count - 1);
      const when = `In the ${showTime(columns.width)} from ${showMoment(columns.startOf(at), columns.width)}`;
      const figures = lines.map(({ kind, values }) => `${REQUEST_KINDS[kind]} ${show(values[at])}`);
      return { text: [when, ...figures].join("\n") };
    };
  }
  return timePlot({ id, title, caption: [el("span", "muted", note), legend], height: 84, draw });
}

export const ratePlots = () => [
  seriesPlot({
    id: "throughput",
    title: "Throughput",
    note: "at the disks",
    grid: plots.traffic,
    sum: perSecond(3),
    step: binaryStep,
    show: (value) => `${showBytes(value)}/s`,
  }),
  seriesPlot({
    id: "iops",
    title: "IOPS",
    note: "requests completed",
    grid: plots.traffic,
    sum: perSecond(2),
    step: roundStep,
    show: (value) => `${showRough(value)}/s`,
  }),
  seriesPlot({
    id: "depth",
    title: "Queue depth",
    note: "mean requests in the device",
    grid: plots.depth,
    sum: timeInFlight,
    step: roundStep,
    show: showRough,
  }),
];
