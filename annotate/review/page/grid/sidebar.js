// Views, filters, progress and class balance.

/** @import { Query, View } from "./types.js" */

import { $, button, count, el } from "../shared/dom.js";
import { session } from "../shared/server.js";
import { inTurn } from "../shared/turns.js";
import * as pages from "./pages.js";
import { choices, coloured, labelChip, onObjects, state, VIEWS } from "./state.js";

const filters = $("#filters", HTMLFormElement);
/** @param {string} name */
const list = (name) => $(`#filters [name=${name}]`, HTMLSelectElement);
/** @param {string} name */
const bound = (name) => $(`#filters [name=${name}]`, HTMLInputElement);

const viewButtons = /** @type {View[]} */ (Object.keys(VIEWS)).map((view) => {
  const element = button(VIEWS[view].title, () => inTurn(() => openView(view)));
  const amount = element.appendChild(el("span"));
  element.dataset.view = view;
  $(VIEWS[view].objects ? "#object-views" : "#sample-views").append(element);
  return { view, element, amount };
});

/**
 * The filters stay from view to view, as far as they mean the same there.
 * @param {View} view
 */
function openView(view) {
  const { query } = state;
  if (view === query.view) return pages.open();
  if (query.view === "samples") return pages.open({ view });
  return pages.open(
    onObjects() === Boolean(VIEWS[view].objects) ? { ...query, view } : { view, recording: query.recording ?? null },
  );
}

/** @param {View} view */
function isListed(view) {
  if (view === state.query.view) return true;
  if (view === "samples" || (VIEWS[view].objects && !state.status.has_scenes)) return false;
  return Boolean(VIEWS[view].always || state.status.views[view]);
}

/** @param {number} step */
export function nextView(step) {
  const listed = viewButtons.map(({ view }) => view).filter(isListed);
  return openView(listed[(listed.indexOf(state.query.view) + step + listed.length) % listed.length]);
}

filters.onchange = () => {
  /** @param {string} name */
  const number = (name) => (bound(name).value === "" ? null : bound(name).valueAsNumber);
  const [label, recording, flag] = ["label", "recording", "flag"].map((name) => list(name).value || null);
  const chosen = { label, recording, flag, min_score: number("min_score"), max_score: number("max_score") };
  inTurn(() => pages.open({ ...state.query, ...chosen }));
};
filters.onsubmit = (event) => event.preventDefault();

/** @type {Query | undefined} */
let shownQuery;

function showFilters() {
  const { status, query } = state;
  /** @param {"label" | "recording" | "flag"} name @param {string} any @param {string[]} values */
  function offer(name, any, values) {
    const wanted = [...new Set(["", ...values, query[name] ?? ""])];
    const isSame = String(wanted) === String([...list(name).options].map(({ value }) => value));
    if (!isSame) list(name).replaceChildren(...wanted.map((value) => new Option(value || any, value)));
    if (!isSame || query !== shownQuery) list(name).value = query[name] ?? "";
  }
  offer(
    "label",
    "Any class",
    choices().map(({ label }) => label),
  );
  offer("recording", "Any recording", status.recordings);
  offer("flag", "Flagged or not", onObjects() ? status.flags.objects : status.flags.samples);
  for (const name of /** @type {const} */ (["min_score", "max_score"])) {
    if (query !== shownQuery && bound(name) !== document.activeElement) bound(name).value = String(query[name] ?? "");
  }
  shownQuery = query;
  $("#scores").hidden = !status.has_scenes;
  $("#filters fieldset", HTMLFieldSetElement).disabled = ["audit", "samples"].includes(query.view);
}

/** @param {number} share @param {number} faintShare */
function bar(share, faintShare) {
  const parts = [el("i"), el("i", { className: "faint" })];
  for (const [index, each] of [share, faintShare].entries()) parts[index].style.width = `${100 * (each || 0)}%`;
  return el("div", { className: "bar" }, ...parts);
}

function classRows() {
  const { labels, balance } = state.status;
  const { accepted, open } = balance;
  const most = Math.max(...labels.map((_, i) => accepted[i] + open[i]));
  return labels.flatMap((label, i) => [
    el("div", { className: "class" }, labelChip(label), el("span", {}, `${count(accepted[i])} / ${count(open[i])}`)),
    coloured(bar(accepted[i] / most, open[i] / most), label),
  ]);
}

export function showStatus() {
  const { status, query } = state;
  const { total, decided, seen } = status;
  document.title = `${status.name} · ncars review`;
  $("#project").textContent = status.name;
  $("#reviewer").textContent = session.reviewer;
  $("#object-views").hidden = !status.has_scenes;
  for (const { view, element, amount } of viewButtons) {
    element.hidden = !isListed(view);
    element.ariaCurrent = String(view === query.view);
    amount.textContent = count(view === "samples" ? status.matching : status.views[view]);
  }
  showFilters();

  $("#progress").replaceChildren(bar(seen / total, (decided - seen) / total));
  $("#percent").textContent = `${Math.floor((100 * decided) / total) || 0}%`;
  const unseen = decided > seen ? `, ${count(decided - seen)} unseen` : "";
  $("#seen").textContent = `${count(decided)} of ${count(total)} decided${unseen}`;
  $("#balance").replaceChildren(...classRows());
  const others = status.others.length ? `\nAlso reviewing: ${status.others.join(", ")}.` : "";
  $("#ordering").textContent = `Ordered ${status.ordering.note}.${others}`;
  for (const kind of /** @type {const} */ (["undo", "redo"])) {
    for (const element of document.querySelectorAll(`[data-do=${kind}]`)) {
      Object.assign(element, { disabled: status[kind] === null, title: status[kind] ?? "" });
    }
  }
}
