// What the server sends. annotate/review/player/showing.py makes it.

export type Box = number[];

export interface Overview {
  project: string;
  recordings: string[];
  name: string;
  run: number;
  size: [number, number];
  instants: number[];
  has_frames: boolean;
  classes: string[];
  reasons: string[];
}

export interface SceneObject {
  number: number;
  stamp: string;
  name: string;
  state: "unjudged" | "accepted" | "rejected";
  reason: string | null;
  doubtful: boolean;
  drawn: boolean;
  implied: boolean;
  span_us: [number, number];
  t_us: number[];
  xyxy: Box[];
  sure: boolean[];
  key: boolean[];
}

export interface Step {
  id: number;
  summary: string;
  /** The recording, and the first and the last instant. An action on samples has none. */
  place: [string, number, number] | null;
}

export interface Stretch {
  version: string;
  run: number;
  first_us: number;
  last_us: number;
  objects: SceneObject[];
  complete_us: [number, number][];
  undo: Step | null;
  redo: Step | null;
}

/** A box that is not saved: of the object `of`, as that stood when the box was taken up, or of a new one. */
export interface Draft {
  xyxy: Box;
  of: SceneObject | null;
}

export type Layer = "frames" | "events";
