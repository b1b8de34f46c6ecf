// The audit's dialog: its result, the one in progress, or the offer to start one.

import { ask, save } from "./api.js";
import { $, count, el } from "./shared/dom.js";
import { ifIdle } from "./state.js";
import * as work from "./work.js";

const USUAL_SIZE = 300;
const TOLERABLE_RATE = 0.05;
const dialog = $("#audit");

export async function openAudit() {
  const { audits, auditable, max_size, rest, rest_flagged } = await ask("audits");
  const latest = audits.at(-1);
  const running = latest?.state === "open";

  $("#audit-result").hidden = latest?.state !== "finished";
  $("#audit-rate").textContent = latest?.state === "finished" ? `${(100 * latest.rate).toFixed(1)}%` : "";
  $("#audit-line").textContent = `${latest?.line}.`;
  $("#audit-rest").hidden = $("#audit-rest-note").hidden = !rest;
  $("#audit-rest").textContent = `Accept the other ${count(rest)} unseen`;
  const flagged = rest_flagged ? `Still flagged: ${count(rest_flagged)}. ` : "";
  const clean = latest?.interval?.[1] <= TOLERABLE_RATE;
  const advice = clean
    ? "You can accept what is left in one step."
    : latest?.rate > TOLERABLE_RATE
      ? "That is many: better work on through the queue, then audit again."
      : "The interval is wide: a larger audit would narrow it.";
  $("#audit-rest-note").textContent = `${advice} ${flagged}The export records which samples nobody saw.`;
  $("#audit-rest").className = clean ? "primary" : "";

  $("#audit-open").hidden = !running;
  $("#audit-progress").textContent = running
    ? `${count(latest.answered)} of ${count(latest.size)} are answered. The result is shown when all are.`
    : "";

  $("#audit-start").hidden = running || (!auditable && audits.length > 0);
  $("#audit-offer").textContent =
    `Label a random draw from the ${count(auditable)} samples that nobody has looked at, with the proposed labels hidden, ` +
    "to learn how many errors are left. No error in 300 puts the rate at 1.2% or less.";
  Object.assign($("#audit-size"), { max: Math.min(auditable, max_size), value: Math.min(auditable, USUAL_SIZE) });
  $("#audit-start button").className = $("#audit-result").hidden ? "primary" : "";

  const day = (at) => new Date(at).toLocaleDateString(undefined, { dateStyle: "medium" });
  const entry = (audit) => el("li", {}, `${audit.reviewer}, ${day(audit.started_at)}: ${audit.line}`);
  $("#audit-history").replaceChildren(...audits.map(entry));
  if (!dialog.open) dialog.showModal();
  // The Enter that finished the audit must not, pressed again, accept the rest.
  (running ? $("#audit-continue") : $("#audit-result").hidden ? $("#audit-size") : $("#audit .corner")).focus();
}

const leaveFor = (view, act) => (event) => {
  event.preventDefault();
  ifIdle(async () => {
    await act?.();
    dialog.close();
    await work.open({ view });
  });
};

$("#audit-start").onsubmit = leaveFor("audit", () => save("audit", { size: $("#audit-size").valueAsNumber }));
$("#audit-continue").onclick = leaveFor("audit");
$("#audit-abandon").onclick = leaveFor("queue", () => save("abandon"));
$("#audit-rest").onclick = leaveFor("queue", () => save("rest"));
