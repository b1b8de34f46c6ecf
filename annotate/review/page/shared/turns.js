// Doing one thing at a time. The body is `aria-busy` while anything waits for its turn.

import { toast } from "./dom.js";
import { isStopped, Refused } from "./server.js";

let waiting = 0;
/** @type {Promise<unknown>} */
let tail = Promise.resolve();

export const busy = () => waiting > 0;

/**
 * Run tasks one after another, so that none acts on a page that is being replaced. A refusal is shown as a notice.
 * @param {() => unknown} task
 */
export function inTurn(task) {
  waiting += 1;
  document.body.ariaBusy = "true";
  tail = tail
    .then(() => task())
    .catch((error) => (error instanceof Refused ? toast(error.message) : reportError(error)))
    .finally(() => {
      waiting -= 1;
      document.body.ariaBusy = String(busy());
    });
  return tail;
}

/**
 * Run a judgement now or never: queued, it would fall on something that was not yet in view.
 * @param {() => unknown} task
 */
export function ifIdle(task) {
  if (!busy() && !isStopped()) inTurn(task);
}
