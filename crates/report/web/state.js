// What the reader has chosen. Every plot is drawn from it, so they all move together.

import { about, family } from "./data.js";

/** @import { Item, Lane } from "./data.js" */

const NARROWEST = 2000;

export const view = {
  from: about.start,
  to: about.end,
  /** @type {string | null} null is the disks at the top of each stack */
  disk: null,
  /** @type {"task" | "file"} */
  colourBy: "task",
  /** @type {number | null} the one colour that is shown */
  only: null,
  /** @type {Item | null} */
  chosen: null,
  /** @type {Set<Item>} the chosen item's family */
  lit: new Set(),
};

/** @type {(() => void)[]} */
const painters = [];
let isRepaintDue = false;

/** @param {() => void} paint */
export const onChange = (paint) => painters.push(paint);

/**
 * For a part of the page that depends on only one setting.
 * @param {keyof typeof view} setting
 * @param {() => void} paint
 */
export function onChangeOf(setting, paint) {
  /** @type {unknown} */
  let painted;
  onChange(() => {
    if (painted !== view[setting]) paint();
    painted = view[setting];
  });
}

function repaint() {
  isRepaintDue = false;
  for (const paint of painters) paint();
}

/** @param {Partial<typeof view>} change */
export function update(change) {
  Object.assign(view, change);
  if (!isRepaintDue) requestAnimationFrame(repaint);
  isRepaintDue = true;
}

/**
 * As near to that range as the trace allows.
 * @param {number} from
 * @param {number} to
 */
export function zoomTo(from, to) {
  const span = Math.min(Math.max(to - from, NARROWEST), about.end - about.start);
  const start = Math.min(Math.max((from + to - span) / 2, about.start), about.end - span);
  update({ from: start, to: start + span });
}

/**
 * @param {number} factor below one zooms in
 * @param {number} [anchor] the moment that stays in place
 */
export function zoomBy(factor, anchor = (view.from + view.to) / 2) {
  zoomTo(anchor - (anchor - view.from) * factor, anchor + (view.to - anchor) * factor);
}

/** @param {number} share of the range in view */
export function panBy(share) {
  const shift = (view.to - view.from) * share;
  zoomTo(view.from + shift, view.to + shift);
}

/**
 * @param {number} from
 * @param {number} to
 */
export const zoomAround = (from, to) => zoomTo(from - (to - from) / 6, to + (to - from) / 6);

/** @param {Item | null} item */
export const choose = (item) => update({ chosen: item, lit: item ? family(item) : new Set() });

/**
 * Chooses it, and brings all of its family into view.
 * @param {Item} item
 */
export function reveal(item) {
  choose(item);
  let { start, end } = item;
  for (const other of view.lit)
    [start, end] = [Math.min(start, other.start), Math.max(end, other.end)];
  zoomAround(start, end);
}

/**
 * A stack of devices counts once, unless one of its disks is asked for.
 * @param {Pick<Lane, "disk" | "below">} lane
 */
export const isOnDisk = ({ disk, below }) =>
  view.disk === null ? disk !== null && !below : disk === view.disk;
