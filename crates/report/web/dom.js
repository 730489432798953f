// Building the page. Traced names are untrusted, so they only ever become text nodes.

/** @typedef {Node | string | null | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} className
 * @param {() => void} act
 * @param {Child[]} children
 */
export function button(className, act, ...children) {
  return Object.assign(el("button", className, ...children), { type: "button", onclick: act });
}

/**
 * @param {string} label
 * @param {string[]} options
 * @param {(index: number) => void} act
 */
export function chooser(label, options, act) {
  const select = el("select", "", ...options.map((option) => el("option", "", option)));
  select.onchange = () => act(select.selectedIndex);
  return el("label", "muted", `${label} `, select);
}

/**
 * @param {number} colour the N of --cN
 * @param {string} text
 */
export function swatch(colour, text) {
  const square = el("span", "swatch");
  square.style.background = `var(--c${colour})`;
  return el("span", "", square, text);
}

/**
 * @param {{value: number, colour: number, title?: string}[]} parts
 * @param {number} whole
 */
export function bar(parts, whole) {
  const pieces = parts.map(({ value, colour, title }) => {
    const piece = Object.assign(el("span", ""), { title: title ?? "" });
    piece.style.width = value ? `max(1px, ${(100 * value) / whole}%)` : "0";
    piece.style.background = `var(--c${colour})`;
    return piece;
  });
  return el("div", "bar", ...pieces);
}

/**
 * Beside the pointer, or hidden if there is no text.
 * @param {MouseEvent} event
 * @param {string} [text]
 */
export function showTooltip({ clientX, clientY }, text) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !text;
  tooltip.textContent = text ?? "";
  tooltip.style.left = "0";
  const [width, height] = [tooltip.offsetWidth, tooltip.offsetHeight];
  const left = clientX + width + 30 < innerWidth ? clientX + 14 : clientX - width - 14;
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${Math.min(clientY + 14, innerHeight - height)}px`;
}
