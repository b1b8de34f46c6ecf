// Building a page. Text only ever goes in as text, so names of files and people cannot become markup.

/**
 * The element that a selector finds, which must be there.
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [kind]
 * @returns {T}
 */
export function $(selector, kind) {
  const found = document.querySelector(selector);
  if (!(found instanceof (kind ?? HTMLElement))) throw new Error(`The page has no ${selector}.`);
  return /** @type {T} */ (found);
}

/**
 * A new element. Children that are false, empty or missing are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string | false | 0 | null | undefined)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} text @param {() => unknown} act @param {Partial<HTMLButtonElement>} properties */
export const button = (text, act, properties = {}) =>
  el("button", { type: "button", onclick: () => void act(), ...properties }, text);

export const count = new Intl.NumberFormat("en").format;

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} us */
export const seconds = (us) => `${(us / 1e6).toFixed(1)} s`;

const notice = document.body.appendChild(el("div", { id: "toast", popover: "manual", role: "status" }));
let noticeTimer = 0;

/** @param {string} text */
export function toast(text) {
  notice.textContent = text;
  // Shown afresh, so that it lies over a dialog opened since.
  notice.togglePopover(false);
  notice.togglePopover(true);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.togglePopover(false), 1500 + 40 * text.length);
}
