// A plot against time: its canvas and axes, and the gestures that all such plots share.

import { ink } from "./colours.js";
import { about } from "./data.js";
import { byId, el, showTooltip } from "./dom.js";
import { choose, onChange, panBy, view, zoomBy, zoomTo } from "./state.js";
import { binaryStep, multiples, roundStep, showMoment } from "./units.js";

/**
 * @import { Grid, Item } from "./data.js"
 * @import { Child } from "./dom.js"
 * @typedef {(x: number, y: number) => {text: string, item?: Item} | undefined} Probe
 *   says what is at a point of a plot
 */

/** The room for labels, at the left and below. */
export const GUTTER = 128;
const AXIS_HEIGHT = 22;
const TOP = 6;
const RIGHT = 6;
/** A press that moves less is a click. */
const DRAG_PIXELS = 4;

/** The area of a plot, while it is being drawn. */
export class Frame {
  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {number} width
   * @param {number} height
   */
  constructor(pen, width, height) {
    this.pen = pen;
    this.right = Math.max(width - RIGHT, GUTTER + 1);
    this.top = TOP;
    this.bottom = TOP + height;
    this.from = view.from;
    this.pixelsPerNs = (this.right - GUTTER) / (view.to - view.from);
  }

  /**
   * What is out of view is put just outside it.
   * @param {number} time
   */
  x(time) {
    return Math.min(
      Math.max(GUTTER + (time - this.from) * this.pixelsPerNs, 0),
      this.right + RIGHT,
    );
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + (x - GUTTER) / this.pixelsPerNs;
  }

  /**
   * The columns in view, each a whole number of the grid's and at least `pixels` wide.
   * @param {Grid} grid
   * @param {number} pixels
   */
  columns(grid, pixels) {
    const width = Math.max(grid.width, binaryStep(pixels / this.pixelsPerNs));
    const first = Math.floor(view.from / width);
    const at = (/** @type {number} */ time) => Math.floor(time / width) - first;
    const startOf = (/** @type {number} */ column) => (first + column) * width;
    return { width, count: Math.ceil(view.to / width) - first, at, startOf };
  }

  /**
   * @param {string} text
   * @param {number} x
   * @param {number} y
   * @param {CanvasTextAlign} align
   */
  label(text, x, y, align) {
    Object.assign(this.pen, { fillStyle: ink.muted, textAlign: align });
    this.pen.fillText(text, x, y);
  }

  timeAxis() {
    const step = Math.max(1, roundStep(105 / this.pixelsPerNs));
    for (const time of multiples(step, view.from, view.to)) {
      const x = Math.round(this.x(time));
      this.pen.fillStyle = ink.rule;
      this.pen.fillRect(x, this.top, 1, this.bottom - this.top + 4);
      this.label(
        showMoment(time, step),
        x,
        this.bottom + 13,
        x > this.right - 36 ? "right" : "center",
      );
    }
  }

  /**
   * Draws the vertical axis, keeps what is drawn next inside the plot, and returns the scale.
   * @param {number} low
   * @param {number} high
   * @param {number[]} ticks
   * @param {(value: number) => string} show
   */
  valueAxis(low, high, ticks, show) {
    const scale = (/** @type {number} */ value) =>
      this.bottom - ((this.bottom - this.top) * (value - low)) / (high - low);
    for (const tick of ticks) {
      const y = Math.round(scale(tick));
      this.pen.fillStyle = ink.rule;
      this.pen.fillRect(GUTTER, y, this.right - GUTTER, 1);
      this.label(show(tick), GUTTER - 8, y, "right");
    }
    this.clip();
    return scale;
  }

  clip() {
    this.pen.beginPath();
    this.pen.rect(GUTTER, 0, this.right - GUTTER, this.bottom + 2);
    this.pen.clip();
  }

  /** @returns {Probe} */
  empty() {
    this.label("Nothing in this range", (GUTTER + this.right) / 2, this.bottom / 2, "center");
    return () => undefined;
  }
}

/**
 * @param {number} left
 * @param {number} width
 */
function placeCursor(left, width) {
  const { style } = byId("over-time");
  style.setProperty("--cursor-left", `${left}px`);
  style.setProperty("--cursor-width", `${width}px`);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {() => {frame: Frame, probe: Probe}} drawn
 */
function listen(canvas, drawn) {
  /** @type {number | null} */
  let pressedX = null;
  const inside = (/** @type {MouseEvent} */ event) =>
    Math.min(Math.max(event.offsetX, GUTTER), drawn().frame.right);
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    pressedX = inside(event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const x = inside(event);
    placeCursor(Math.min(x, pressedX ?? x), Math.abs(x - (pressedX ?? x)));
    const isHovering = pressedX === null && x === event.offsetX;
    showTooltip(event, isHovering ? drawn().probe(x, event.offsetY)?.text : "");
  };
  canvas.onpointerup = (event) => {
    if (pressedX === null) return;
    const [{ frame, probe }, x] = [drawn(), inside(event)];
    if (Math.abs(x - pressedX) < DRAG_PIXELS) choose(probe(x, event.offsetY)?.item ?? null);
    else zoomTo(frame.timeAt(Math.min(x, pressedX)), frame.timeAt(Math.max(x, pressedX)));
    pressedX = null;
    placeCursor(x, 0);
  };
  canvas.onpointerleave = canvas.onpointercancel = (event) => {
    pressedX = null;
    placeCursor(-9, 0);
    showTooltip(event);
  };
  canvas.ondblclick = () => zoomTo(about.start, about.end);
  // The plain wheel is left to scroll the page.
  canvas.onwheel = (event) => {
    const { deltaX, deltaY } = event;
    if (event.ctrlKey || event.metaKey)
      zoomBy(2 ** (deltaY / 200), drawn().frame.timeAt(inside(event)));
    else if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) panBy((deltaX || deltaY) / 800);
    else return;
    event.preventDefault();
  };
}

/**
 * @param {object} plot
 * @param {string} plot.id
 * @param {string} plot.title
 * @param {Child[]} plot.caption
 * @param {number} plot.height
 * @param {(frame: Frame) => Probe} plot.draw
 */
export function timePlot({ id, title, caption, height, draw }) {
  const canvas = Object.assign(el("canvas", ""), { role: "img", ariaLabel: title });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const fullHeight = TOP + height + AXIS_HEIGHT;
  canvas.style.height = `${fullHeight}px`;
  let frame = new Frame(pen, 0, height);
  /** @type {Probe} */
  let probe = () => undefined;
  onChange(() => {
    const width = canvas.clientWidth;
    canvas.width = width * devicePixelRatio;
    canvas.height = fullHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    frame = new Frame(pen, width, height);
    frame.timeAxis();
    probe = draw(frame);
  });
  listen(canvas, () => ({ frame, probe }));
  const heading = el("figcaption", "row", el("h3", "", title), ...caption);
  return Object.assign(el("figure", "", heading, el("div", "stage", canvas)), { id });
}
