// The words around the grid: the view's heading, and what is said when it has no tiles.

/** @import { Page, Query, View } from "./types.js" */

import { $, button, count, counted, el } from "../shared/dom.js";
import { allMarks } from "./marks.js";
import { onObjects, pageSize, state, VIEWS } from "./state.js";

/** @type {View[]} The views that hold work which must be done, in the order to do it. */
const AWAITED = ["audit", "objects", "missed", "queue", "disputed", "carried"];

const isFiltered = () =>
  !["audit", "samples"].includes(state.query.view) &&
  Object.values(state.query).filter((each) => each !== null).length > 1;

/** @param {View} view */
const nameOf = (view) => VIEWS[view].heading ?? VIEWS[view].title;

/** @param {boolean} [canGoBack] */
export function showHeading(canGoBack) {
  const { view, recording, track } = state.query;
  const { matching, views } = state.status;
  const amount = isFiltered()
    ? `${count(matching)} of ${count(views[view])} match`
    : counted(view === "samples" ? matching : views[view], onObjects() ? "object" : "sample");
  $("#title").textContent = view === "samples" && track != null ? `Object ${track} of ${recording}` : nameOf(view);
  $("#subtitle").textContent = `${amount} · ${VIEWS[view].about}`;
  $("#size", HTMLSelectElement).value = String(pageSize());
  if (canGoBack !== undefined) $("[data-do=back]", HTMLButtonElement).disabled = !canGoBack;
}

/** @type {(() => void) | undefined} */
let sayEmpty;
addEventListener("marks", () => sayEmpty?.());

/** @param {Page} page @param {(query: Query) => unknown} open */
export function showEmpty(page, open) {
  $("#empty").hidden = page.tiles.length > 0;
  let said = "";
  sayEmpty = () => {
    if (page.tiles.length) return;
    const { title, text, offer, query = state.query } = emptiness(page);
    if (text === said) return;
    said = text;
    const action = offer ? button(offer, () => open(query), { className: "primary" }) : "";
    $("#empty").replaceChildren(el("h1", {}, title), el("p", {}, text), action);
  };
  sayEmpty();
}

/** @param {Page} page @returns {{ title: string, text: string, offer?: string, query?: Query }} */
function emptiness({ error, matching = 0, elsewhere = 0 }) {
  const { view } = state.query;
  const offer = "Start from the top";
  if (error) return { title: "This page cannot be shown", text: error, offer };
  if (matching > elsewhere)
    return { title: "That was the last page", text: `${count(matching)} are in this view.`, offer };
  if (elsewhere)
    return { title: "Others have the rest", text: `${count(elsewhere)} are on other reviewers' pages.`, offer };
  if (isFiltered()) {
    return {
      title: "Nothing matches",
      text: "Nothing in this view passes the filters.",
      offer: "Clear the filters",
      query: { view },
    };
  }
  const awaited = AWAITED.find((each) => each !== view && state.status.views[each]);
  if (awaited) {
    const text = `${count(state.status.views[awaited])} wait under “${nameOf(awaited)}”.`;
    return { title: "Nothing is left here", text, offer: `Go to “${nameOf(awaited)}”`, query: { view: awaited } };
  }
  const marks = allMarks().length;
  if (marks)
    return {
      title: "Not all is saved",
      text: `${counted(marks, "mark")} on other pages. The button above shows them.`,
    };
  return { title: "All reviewed", text: "Every decision is saved. Next, write the dataset with ncars export." };
}
