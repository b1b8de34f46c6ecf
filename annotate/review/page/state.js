// What every part of the page shares.

import { $, el, toast } from "./dom.js";

export const state = {
  reviewer: localStorage.getItem("reviewer"),
  selection: { view: "queue" },
  size: 48,
  status: null,
};

export const VIEWS = {
  queue: { title: "To review", about: "likeliest errors first" },
  second: { title: "Second opinion", about: "decided by someone else, whose verdict is hidden" },
  disputed: { title: "Disputed", about: "your verdict settles them" },
  audit: { title: "Blind audit", about: "drawn at random, labels hidden" },
  accepted: { title: "Accepted", about: "mark a tile to change it" },
  unseen: { title: "Accepted unseen", about: "likeliest errors first" },
  rejected: { title: "Rejected", about: "mark a tile to take it back" },
};

const COLOURS = ["#a8b0bd", "#56b4e9", "#e69f00", "#2fbf96", "#f0e442", "#cc79a7", "#7f9cff", "#ffffff"];

export function coloured(element, label) {
  element.style.setProperty("--colour", COLOURS[state.status.labels.indexOf(label) % COLOURS.length] ?? "");
  return element;
}

export const labelChip = (label) => coloured(el("span", { className: "label" }, label), label);

export const hasFrames = () => Object.values(state.status.recordings).includes("drive");

/** The server said no, and wrote nothing. */
export class Refused extends Error {}

let waiting = 0;
let tail = Promise.resolve();

export const busy = () => waiting > 0;

/** Run tasks one after another, so that none acts on a page that is being replaced. */
export function inTurn(task) {
  waiting += 1;
  document.body.ariaBusy = "true";
  tail = tail
    .then(task)
    .catch((error) => (error instanceof Refused ? toast(error.message) : reportError(error)))
    .finally(() => (document.body.ariaBusy = String(--waiting > 0)));
  return tail;
}

/** Run a judgement now or never: queued, it would fall on samples that were not yet in view. */
export const ifIdle = (task) => busy() || $("#stopped").open || inTurn(task);
