// Building the page. Text only ever goes in as text, so names of files and people cannot become markup.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const button = (text, onclick, properties = {}) => el("button", { type: "button", onclick, ...properties }, text);

export const count = new Intl.NumberFormat("en").format;

export const seconds = (us) => `${(us / 1e6).toFixed(1)} s`;

let toastTimer;

export function toast(text) {
  const element = $("#toast");
  element.textContent = text;
  // Shown afresh, so that it lies over a dialog opened since.
  element.togglePopover(false);
  element.togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.togglePopover(false), 1500 + 40 * text.length);
}
