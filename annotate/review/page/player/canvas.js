// What the pictures and the timeline share: colours, sharp canvases, and dragging.

const style = getComputedStyle(document.documentElement);

/** @param {string} name */
export const colour = (name) => style.getPropertyValue(`--${name}`);

export const LOOKS = {
  unjudged: { colour: colour("flag"), sign: "" },
  accepted: { colour: colour("accent"), sign: "✓ " },
  doubtful: { colour: colour("relabel"), sign: "? " },
  rejected: { colour: colour("reject"), sign: "✕ " },
};

/**
 * A canvas's context, cleared, that draws in the page's pixels at the screen's resolution.
 * @param {HTMLCanvasElement} canvas
 */
export function cleared(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${style.fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

/**
 * `begin` is told of each press, and returns what is to be done with every move until the release.
 * @param {HTMLCanvasElement} canvas
 * @param {(event: PointerEvent) => { move?: (event: PointerEvent) => void, end?: () => void }} begin
 */
export function onDrag(canvas, begin) {
  canvas.onpointerdown = (press) => {
    const [{ move, end }, dragging] = [begin(press), new AbortController()];
    canvas.setPointerCapture(press.pointerId);
    canvas.addEventListener("pointermove", (event) => move?.(event), dragging);
    for (const type of ["pointerup", "pointercancel"]) canvas.addEventListener(type, () => dragging.abort(), dragging);
    dragging.signal.onabort = () => end?.();
  };
}
