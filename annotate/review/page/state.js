// What every part of the page shares.

import { el } from "./shared/dom.js";
import { Refused, session, setReviewer } from "./shared/server.js";

export { busy, ifIdle, inTurn } from "./shared/turns.js";
export { Refused };

export const state = {
  get reviewer() {
    return session.reviewer;
  },
  set reviewer(name) {
    setReviewer(name);
  },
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

