// Views, filters, progress and class balance.

import { $, button, count, el } from "./shared/dom.js";
import { coloured, hasFrames, inTurn, labelChip, state, VIEWS } from "./state.js";
import * as work from "./work.js";

const ALWAYS_LISTED = ["queue", "accepted", "rejected"];
const filters = $("#filters");

const viewButtons = Object.entries(VIEWS).map(([view, { title }]) => {
  const element = button(title, () => inTurn(() => work.open({ view })));
  element.append(el("span"));
  element.dataset.view = view;
  return element;
});
$("#views").append(...viewButtons);

export function nextView(step) {
  const listed = viewButtons.filter((element) => !element.hidden).map((element) => element.dataset.view);
  return work.open({ view: listed.at((listed.indexOf(state.selection.view) + step) % listed.length) });
}

function applyFilters() {
  const value = (field) => (field.value === "" ? null : field.type === "number" ? field.valueAsNumber : field.value);
  return work.open(Object.fromEntries([...filters.elements].map((field) => [field.name, value(field)])));
}

filters.onchange = filters.onreset = () => void inTurn(() => new Promise(setTimeout).then(applyFilters));
filters.onsubmit = (event) => event.preventDefault();

function offer(select, any, values) {
  if (select.length === values.length + 1) return;
  const option = (value) => new Option(value, value, false, value === select.value);
  select.replaceChildren(new Option(any, ""), ...values.map(option));
}

function fill(bar, ...shares) {
  shares.forEach((share, i) => (bar.children[i].style.width = `${100 * (share || 0)}%`));
  return bar;
}

function classRows({ labels, classes: { accepted, open } }) {
  const most = Math.max(...labels.map((_, i) => accepted[i] + open[i]));
  return labels.flatMap((label, i) => [
    el("div", { className: "class" }, labelChip(label), el("span", {}, `${count(accepted[i])} / ${count(open[i])}`)),
    fill(coloured(el("div", { className: "bar" }, el("i"), el("i", { className: "faint" })), label), accepted[i] / most, open[i] / most),
  ]);
}

export function showStatus() {
  const { status, selection } = state;
  const { views, total, decided, seen } = status;
  document.title = `${status.name} · ncars review`;
  $("#project").textContent = status.name;
  $("#reviewer").textContent = state.reviewer;
  for (const element of viewButtons) {
    const { view } = element.dataset;
    element.hidden = !(views[view] || view === selection.view || ALWAYS_LISTED.includes(view));
    element.ariaCurrent = String(view === selection.view);
    element.lastChild.textContent = count(views[view]);
  }

  offer(filters.elements.label, "Any label", status.labels);
  offer(filters.elements.recording, "Any recording", Object.keys(status.recordings));
  offer(filters.elements.reason, "Flagged or not", status.reasons);
  $("#scores").hidden = !hasFrames();
  for (const field of filters.elements) field.disabled = selection.view === "audit";

  fill($("#progress"), seen / total, (decided - seen) / total);
  $("#percent").textContent = `${Math.floor((100 * decided) / total) || 0}%`;
  $("#seen").textContent = `${count(decided)} of ${count(total)} decided${decided > seen ? `, ${count(decided - seen)} unseen` : ""}`;
  $("#balance").replaceChildren(...classRows(status));
  const others = status.others.length ? `\nAlso reviewing: ${status.others.join(", ")}.` : "";
  $("#ordering").textContent = `Ordered ${status.ordering.note}.${others}`;
  for (const kind of ["undo", "redo"]) {
    for (const element of document.querySelectorAll(`[data-do=${kind}]`)) {
      Object.assign(element, { disabled: status[kind] === null, title: status[kind] ?? "" });
    }
  }
}
