// The audit's dialog: its result, the one in progress, or the offer to start one.

/** @import { Audit, View } from "./types.js" */

import { $, count, el } from "../shared/dom.js";
import { ask, save } from "../shared/server.js";
import { inTurn } from "../shared/turns.js";
import * as pages from "./pages.js";
import { recount } from "./status.js";

const USUAL_SIZE = 300;
const TOLERABLE_RATE = 0.05;
const dialog = $("#audit", HTMLDialogElement);
const size = $("#audit-size", HTMLInputElement);

export async function openAudit() {
  /** @type {{ audits: Audit[], auditable: number, max_size: number, rest: number, rest_flagged: number }} */
  const { audits, auditable, max_size, rest, rest_flagged } = await ask("audits");
  const running = audits.find((audit) => audit.state === "open");
  const finished = running ? undefined : audits.findLast((audit) => audit.state === "finished");

  $("#audit-result").hidden = !finished;
  if (finished) showResult(finished, rest, rest_flagged);

  $("#audit-open").hidden = !running;
  $("#audit-progress").textContent = running
    ? `${count(running.answered)} of ${count(running.size)} are answered. The result is shown when all are.`
    : "";

  $("#audit-start").hidden = Boolean(running) || (!auditable && audits.length > 0);
  Object.assign(size, { max: Math.min(auditable, max_size), value: Math.min(auditable, USUAL_SIZE) });
  await showBestCase();
  $("#audit-offer").textContent =
    `Label a random draw from the ${count(auditable)} samples that nobody has looked at, ` +
    "with the proposed labels hidden, to learn how many errors are left.";
  $("#audit-start button").className = finished ? "" : "primary";

  /** @param {Audit} audit */
  const entry = ({ reviewer, started_at, line }) =>
    el(
      "li",
      {},
      `${reviewer}, ${new Date(started_at).toLocaleDateString(undefined, { dateStyle: "medium" })}: ${line}`,
    );
  $("#audit-history").replaceChildren(...audits.map(entry));
  if (!dialog.open) dialog.showModal();
  // The Enter that finished the audit must not, pressed again, accept the rest.
  (running ? $("#audit-continue") : finished ? $("#audit .corner") : size).focus();
}

/** @param {Audit} audit @param {number} rest @param {number} flagged */
function showResult({ rate, interval, line }, rest, flagged) {
  const isClean = (interval?.[1] ?? 1) <= TOLERABLE_RATE;
  const advice = isClean
    ? "You can accept what is left in one step."
    : (rate ?? 0) > TOLERABLE_RATE
      ? "That is many: better work on through the queue, then audit again."
      : "The interval is wide: a larger audit would narrow it.";
  const still = flagged ? `Still flagged: ${count(flagged)}. ` : "";
  $("#audit-rate").textContent = rate === null ? "No" : `${(100 * rate).toFixed(1)}%`;
  $("#audit-line").textContent = `${line}.`;
  const note = `${advice} ${still}The export records which samples nobody saw.`;
  Object.assign($("#audit-rest-note"), { hidden: !rest, textContent: note });
  const offer = `Accept the other ${count(rest)} unseen`;
  Object.assign($("#audit-rest"), { hidden: !rest, textContent: offer, className: isClean ? "primary" : "" });
}

/** The server works it out, by the same rule as the result. */
async function showBestCase() {
  const answer = size.checkValidity() && (await ask("best-audit", { size: size.valueAsNumber }));
  $("#audit-best").textContent = answer ? `At best the result will be: ${answer.line}.` : "";
}

size.oninput = () => inTurn(showBestCase);

/** @param {View} view @param {() => unknown} [act] */
const leaveFor = (view, act) => (/** @type {Event} */ event) => {
  event.preventDefault();
  inTurn(async () => {
    if (!dialog.open) return;
    await act?.();
    dialog.close();
    await recount();
    await pages.open({ view });
  });
};

$("#audit-start").onsubmit = leaveFor("audit", () => save("audit", { size: size.valueAsNumber }));
$("#audit-continue").onclick = leaveFor("audit");
$("#audit-abandon").onclick = leaveFor("queue", () => save("abandon"));
$("#audit-rest").onclick = leaveFor("queue", () => save("rest"));
