// What every part of the grid's page shares.

/** @import { Query, Status, View } from "./types.js" */

import { el } from "../shared/dom.js";

export const state = {
  /** @type {Query} */
  query: { view: "queue" },
  /** The server's last word. It is there before anything is drawn. */
  status: /** @type {Status} */ ({}),
  started: false,
};

/** @type {Record<View, { title: string, heading?: string, about: string, objects?: true, always?: true }>} */
export const VIEWS = {
  objects: { title: "To review", heading: "Objects", about: "likeliest errors first", objects: true, always: true },
  missed: { title: "Possibly missed", about: "mark the real ones", objects: true },
  judged: { title: "Judged", heading: "Judged objects", about: "mark a tile to change it", objects: true },
  queue: { title: "To review", heading: "Samples", about: "likeliest errors first", always: true },
  second: { title: "Second opinion", about: "decided by someone else, whose verdict is hidden" },
  disputed: { title: "Disputed", about: "your verdict settles them" },
  audit: { title: "Blind audit", about: "drawn at random, labels hidden" },
  carried: { title: "Carried over", about: "judged before a redo changed the crop" },
  accepted: { title: "Accepted", about: "mark a tile to change it", always: true },
  unseen: { title: "Accepted unseen", about: "likeliest errors first" },
  rejected: { title: "Rejected", about: "mark a tile to take it back", always: true },
  samples: { title: "One object", about: "whatever was decided" },
};

export const onObjects = () => Boolean(VIEWS[state.query.view].objects);

/** The classes that a tile of this view can be given, each with its digit key. An object is never a background. */
export function choices() {
  const { labels, classes } = state.status;
  const numbered = (onObjects() ? classes : labels).map((label, key) => ({ label, key }));
  return numbered.filter(({ label }) => !onObjects() || label !== "background");
}

export function pageSize() {
  const chosen = Number(localStorage.getItem(onObjects() ? "objects on a page" : "samples on a page"));
  const roomy = innerWidth >= 1800 && innerHeight >= 900;
  return chosen || (roomy ? 48 : 24) / (onObjects() ? 2 : 1);
}

/** @param {string} size */
export const setPageSize = (size) =>
  localStorage.setItem(onObjects() ? "objects on a page" : "samples on a page", size);

const COLOURS = ["#a8b0bd", "#56b4e9", "#e69f00", "#2fbf96", "#f0e442", "#cc79a7", "#7f9cff", "#ffffff"];

/** @template {HTMLElement | SVGElement} T @param {T} element @param {string | null | undefined} label */
export function coloured(element, label) {
  element.style.setProperty("--colour", COLOURS[state.status.classes.indexOf(label ?? "") % COLOURS.length] ?? "");
  return element;
}

/** @param {string} label */
export const labelChip = (label) => coloured(el("span", { className: "label" }, label), label);
