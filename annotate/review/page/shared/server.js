// Talking to the server. Nothing is shown as saved, in the page's `#saved`, until the server says that it is on disk.

import { $, el } from "./dom.js";

const NOTICEABLE_MS = 100;
const RETRY_MS = 1000;
const TIMEOUT_MS = 20000;
const GONE = "The server does not answer. Run the same “ncars review” command again, and check any SSH tunnel to it.";
const API = new URL("../api/", import.meta.url);

const randomName = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Who is asking. A new tab starts with the name that was used last, and then keeps its own. */
export const session = {
  reviewer: sessionStorage.getItem("reviewer") ?? localStorage.getItem("reviewer") ?? "",
  tab: randomName(),
  saving: false,
};
sessionStorage.setItem("reviewer", session.reviewer);

/** @param {string} name */
export function setReviewer(name) {
  session.reviewer = name;
  for (const storage of [sessionStorage, localStorage]) storage.setItem("reviewer", name);
}

/** The server said no, and wrote nothing. */
export class Refused extends Error {}

const failing = new Set();
const cause = el("p", { id: "stopped-cause" });
const stopped = el(
  "dialog",
  { id: "stopped", className: "card", role: "alertdialog", ariaLabel: "Stopped" },
  el("h1", {}, "Stopped: nothing more can be saved"),
  cause,
  el("p", {}, "All that was shown as saved is on disk. This page keeps trying, and carries on where it was."),
);
stopped.onclose = () => failing.size && stopped.showModal();
document.body.append(stopped);

export const isStopped = () => stopped.open;

/**
 * Resolves only with the server's answer; until there is one, the page is stopped.
 * @param {string} path
 * @param {Record<string, unknown>} fields
 * @returns {Promise<any>}
 */
export async function ask(path, fields = {}) {
  const body = envelope(fields);
  const attempt = {};
  for (;;) {
    const { code, answer } = await send(path, body);
    // Data that cannot be read spoils one page, not the review.
    if ([200, 409, 413, 422].includes(code) || (code >= 500 && !fields.request)) {
      if (failing.delete(attempt) && !failing.size) stopped.close();
      if (code !== 200) throw new Refused(answer.error);
      return answer;
    }
    failing.add(attempt);
    if (fields.request) showSaved("failed", "Not saved");
    cause.textContent = answer.error;
    if (!stopped.open) stopped.showModal();
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

/** Give this tab's pages back to the other reviewers. It is sent even if the tab is closing. */
export const leave = () => session.reviewer && send("leave", envelope({}), true);

/** @param {Record<string, unknown>} fields */
const envelope = (fields) => JSON.stringify({ reviewer: session.reviewer, tab: session.tab, ...fields });

/** @param {string} path @param {string} body */
async function send(path, body, keepalive = false) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body, keepalive };
  try {
    const response = await fetch(new URL(path, API), { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.status === 500) return { code: 500, answer: { error: "The server failed. See its terminal." } };
    return { code: response.status, answer: await response.json() };
  } catch {
    return { code: 0, answer: { error: GONE } };
  }
}

/**
 * Ask for `save/path`, whose answer has a `summary`, and then send the window a "saved" event. The request's name
 * makes the server count it once, however often it has to be sent.
 * @param {string} path
 * @param {Record<string, unknown>} fields
 */
export async function save(path, fields = {}) {
  session.saving = true;
  // Said only when it lasts: drawing it at once would hold up the answer, and flicker.
  const notice = setTimeout(() => failing.size || showSaved("saving", "Saving…"), NOTICEABLE_MS);
  try {
    const receipt = await ask(`save/${path}`, { ...fields, request: randomName() });
    const verb = path.endsWith("undo") ? "Undone" : path.endsWith("redo") ? "Redone" : "Saved";
    showSaved("saved", `✓ ${verb}: ${receipt.summary}`);
    dispatchEvent(new Event("saved"));
    return receipt;
  } catch (error) {
    showSaved("failed", "Not saved");
    throw error;
  } finally {
    session.saving = false;
    clearTimeout(notice);
  }
}

/** @param {"saving" | "saved" | "failed" | ""} word @param {string} text */
export function showSaved(word, text) {
  Object.assign($("#saved"), { textContent: text, title: text }).dataset.state = word;
}
